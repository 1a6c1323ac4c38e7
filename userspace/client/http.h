// HTTP on the daemon's Unix sockets. It leaves no descriptor, thread or signal disposition behind,
// since the caller may go on to execute a sandboxed command.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "client/internals.h"

namespace capfence {

struct HttpResponse {
  unsigned status = 0;
  std::string body;
};

// Whether this process is not root to the daemon.
bool IsKeptFromAdminSocket(const Settings& settings);

// Uses admin.sock, or agent.sock for a sandbox or a user, unless the settings name a socket. A
// rate-limited request is sent again for as long as the settings allow. Fails with `no_daemon` if
// nothing responds, and with `forbidden` if this process may not use the socket.
// `target` is already percent-encoded, and `body` is JSON or empty.
Result<HttpResponse> SendHttp(const Settings& settings, std::string_view method,
                              std::string_view target, std::string_view body = {},
                              const std::optional<std::string>& idempotency_key = {});

}  // namespace capfence
