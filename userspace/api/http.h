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
  uint64_t peer_sandbox = 0;       // On agent.sock, as the kernel stamped the connection,
  uint64_t peer_filter_epoch = 0;  // with the epoch of the caller's seccomp filter.
  unsigned peer_gid = 0;
};

struct HttpReply {
  unsigned status = 200;
  std::string content_type;
  std::string body;
  // If set, the reply is chunked and stays open. This is asked for more once the client has taken
  // the last chunk, and again shortly if it had nothing. An error cuts the connection.
  std::function<Result<std::string>()> stream;
};

using HttpHandler = std::function<HttpReply(const HttpRequest&)>;

// As application/problem+json.
HttpReply ProblemOf(const Error& error);

}  // namespace capfence
