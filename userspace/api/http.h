// A request and its reply, free of the HTTP library, which is slow to compile.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/error.h"

namespace capfence {

struct UserPeer {
  std::string account;           // Empty if the uid has none.
  std::optional<Error> refusal;  // Why it may not use the API.
  bool in_host_network = true;
};

// Who is at the other end of a connection.
struct Peer {
  int pid = 0;
  unsigned uid = 0;
  unsigned gid = 0;
  bool is_agent = false;  // It came by agent.sock. Then the kernel gives these three,
  uint64_t sandbox = 0;   // which are 0 for an untagged task.
  uint64_t family = 0;
  uint64_t filter_epoch = 0;
  std::optional<UserPeer> user;  // For an untagged task there, unless it is root.

  // Whose rate it counts against, and whose share of the connections. 0 for none.
  uint64_t Caller() const { return user ? kUserBit | uid : sandbox; }
  uint64_t Family() const { return user ? kUserBit | uid : family; }
  static constexpr uint64_t kUserBit = uint64_t{1} << 63;  // No sandbox's id has it.
};

struct HttpRequest {
  std::string method;
  std::string target;
  std::string body;
  Peer peer;
  std::optional<std::string> idempotency_key;
};

struct HttpReply {
  unsigned status = 200;
  std::string content_type;
  std::string body;
  // If set, the reply is chunked and stays open. This is asked for more once the client has taken
  // the last chunk, and again shortly if it had nothing. An error cuts the connection.
  std::function<Result<std::string>()> stream;
  bool ends_when_empty = false;  // The stream is over as soon as it has nothing.
  // If set, this stands for the rest. It passes on the reply once that is known.
  std::function<void(std::function<void(HttpReply)>)> later;
};

using HttpHandler = std::function<HttpReply(const HttpRequest&)>;

using SendReply = std::function<void(HttpReply)>;

// As application/problem+json.
HttpReply ProblemOf(const Error& error);

}  // namespace capfence
