// Which sandbox is at the other end of a connection, as the hooks stamped it. All zero if an
// untagged task made it.
#pragma once

#include <capfence/names.h>
#include <netinet/in.h>

#include "kernel/maps.h"

namespace capfence {

// A socket that calls the broker is found through the kernel's tcp_diag or udp_diag. `protocol` is
// IPPROTO_TCP or IPPROTO_UDP.
bool HasDiagnostics(int protocol);
std::string DiagnosticsModule(int protocol);
std::string NoDiagnostics(int protocol);
std::string DiagnosticsFix(int protocol);

class Callers {
 public:
  Callers(const Programs& programs, cf_config& config) : programs_(programs), config_(config) {}

  // For a connection to agent.sock, or to a listener that was reserved.
  cf_caller OnUnix(int connection) const;
  // Whether it has no stamp for certain. OnUnix gives zeros if it can't tell, too.
  bool IsUntagged(int connection) const;
  // Reserves a listener for one sandbox: the hooks let it connect with no capability, and refuse
  // every other sandbox. With 0 they refuse all.
  Result<> Reserve(int listener, SandboxId sandbox) const;

  // For a connection to the broker's port, once. `diagnostics` is a sock_diag socket in its
  // namespace.
  cf_proxied OnConnection(int connection, int diagnostics) const;
  // For a datagram to that port, whose socket must still be open.
  cf_proxied OnDatagram(const sockaddr_in& from, const sockaddr_in& to, int diagnostics) const;

  // The hooks steer to this listener's port in its namespace, for as long as it is open.
  Result<> AnnounceListener(int listener) const;
  void ForgetListener(uint64_t network) const;
  std::set<uint64_t> ListListeners() const;  // By the cookies of their namespaces.
  uint16_t port() const { return static_cast<uint16_t>(config_.proxy_port); }

 private:
  const Programs& programs_;
  cf_config& config_;
};

}  // namespace capfence
