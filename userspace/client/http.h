// One HTTP exchange on a Unix socket. It leaves no descriptor, thread or signal disposition behind,
// since the caller may go on to become a workload.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace capfence {

struct HttpRequest {
  std::string_view method;
  std::string_view target;  // Already percent-encoded.
  std::string body;         // JSON, or empty.
};

struct HttpReply {
  unsigned status = 0;
  std::string body;
};

// Fails with `no_daemon` if nothing answers, and `forbidden` if the caller may not ask.
Result<HttpReply> Exchange(const std::string& socket_path, const HttpRequest& request);

}  // namespace capfence
