// The listeners that open and close with sandboxes: the proxy's, and those for microVMs' guests.
#pragma once

#include <map>

#include "api/server.h"
#include "base/sockets.h"
#include "daemon/brokers.h"
#include "kernel/callers.h"

namespace capfence {

class SandboxListeners : public Listeners {
 public:
  // Opens again what the sandboxes had under an earlier daemon.
  SandboxListeners(boost::asio::io_context& io, Backend& backend, const Callers& callers,
                   const DaemonOptions& options, Server agent_api);

  Result<uint16_t> OpenProxy(const Sandbox& sandbox) override;
  Result<> OpenVsock(const Sandbox& sandbox) override;
  uint32_t vsock_port() const override { return vsock_port_; }

  // Reaps brokers, retries the proxy's port, and closes what no sandbox needs any more.
  void Maintain();

 private:
  cf_caller CallerOn(int connection) const;  // For a connection from a guest.
  Result<Fd> ListenForProxy() const;
  Result<> OpenHostProxy();
  Result<Watch> WatchProxy(Fd listener, Result<Fd> diagnostics);
  Watch WatchGuests(Fd listener, GuestService service);
  Result<> OpenForCids();
  Result<> OpenForPath(const Sandbox& sandbox);
  uint32_t GuestPort(GuestService service) const {
    return vsock_port_ + static_cast<uint32_t>(service);
  }
  const Sandbox* Live(SandboxId id) const { return state_.graph.LiveSandbox(id); }

  boost::asio::io_context& io_;
  State& state_;
  Networks& networks_;
  Callers callers_;
  Brokers brokers_;
  Server agent_api_;
  uint16_t proxy_port_;
  bool port_is_fixed_;
  uint32_t vsock_port_;
  Fence maintained_at_ = 0;

  Watch host_proxy_;
  std::map<SandboxId, Watch> private_proxies_;
  std::vector<Watch> cid_listeners_;
  std::map<uint32_t, SandboxId> cids_;
  std::map<std::string, std::pair<SandboxId, std::vector<Watch>>> paths_;
};

}  // namespace capfence
