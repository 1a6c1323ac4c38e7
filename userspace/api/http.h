// A request and its reply, free of the HTTP library, which is slow to compile.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/error.h"

namespace capfence {

struct HttpRequest {
  std::string method;
  std::string target;
  std::string body;
  int peer_pid = 0;
  unsigned peer_uid = 0;
  std::optional<std::string> idempotency_key;
};

struct HttpReply {
  unsigned status = 200;
  std::string content_type;
  std::string body;
};

using HttpHandler = std::function<HttpReply(const HttpRequest&)>;

// As application/problem+json.
HttpReply ProblemOf(const Error& error);

}  // namespace capfence
