// Which sandbox is at the other end of a connection, as the hooks stamped it. All zero if an
// untagged task made it.
#pragma once

#include "kernel/maps.h"

namespace capfence {

// OnProxy finds the socket at the other end through the kernel's tcp_diag.
bool HasTcpDiagnostics();
inline constexpr std::string_view kNoTcpDiagnostics =
    "the kernel lacks tcp_diag, so the proxy for host names can't tell which sandbox connects";
inline constexpr std::string_view kTcpDiagnosticsFix =
    "run `modprobe tcp_diag` on the host, or boot a kernel built with CONFIG_INET_DIAG=y";

class Callers {
 public:
  Callers(const Programs& programs, cf_config& config) : programs_(programs), config_(config) {}

  // For a connection to agent.sock, or to a listener that was reserved.
  cf_caller OnUnix(int connection) const;
  // Reserves a listener for one sandbox: the hooks let it connect with no capability, and refuse
  // every other sandbox.
  Result<> Reserve(int listener, SandboxId sandbox) const;

  // For a connection to the proxy, once. `diagnostics` is a sock_diag socket in its namespace.
  cf_caller OnProxy(int connection, int diagnostics) const;
  // The hooks then let any sandbox connect, for as long as this listener is open.
  Result<> AnnounceProxy(int listener, uint16_t port) const;
  const cf_proxy& proxy() const { return config_.proxy; }

 private:
  const Programs& programs_;
  cf_config& config_;
};

}  // namespace capfence
