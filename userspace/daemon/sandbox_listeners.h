// The listeners that open and close with sandboxes: the broker's, and those for microVMs' guests.
#pragma once

#include <map>

#include "api/server.h"
#include "base/sockets.h"
#include "controller/bpf_kernel.h"
#include "daemon/broker_ports.h"
#include "daemon/file_workers.h"
#include "daemon/taps.h"

namespace capfence {

class SandboxListeners : public Listeners {
 public:
  // Opens again what the sandboxes had under an earlier daemon.
  SandboxListeners(boost::asio::io_context& io, Backend& backend, const BpfKernel& kernel,
                   const DaemonOptions& options, Server agent_api);

  Result<std::optional<Proxy>> OpenProxy(const Sandbox& sandbox, int launcher_pid) override {
    return ports_.OpenFor(sandbox, launcher_pid);
  }
  Result<> OpenForContainer(const Container& container) override {
    return ports_.OpenFor(container);
  }
  Result<> OpenVsock(const Sandbox& sandbox) override;
  uint32_t vsock_port() const override { return vsock_port_; }
  Result<> PrepareTaps(const Sandbox& next) override { return taps_.Prepare(next); }
  void SettleTaps(SandboxId sandbox) override { taps_.Settle(sandbox); }

  // Reaps brokers, retries the broker's port, and closes what no sandbox needs any more.
  void Maintain();

 private:
  cf_caller CallerOn(int connection) const;  // For a connection from a guest.
  Watch WatchGuests(Fd listener, GuestService service);
  Result<> OpenForCids();
  Result<> OpenForPath(const Sandbox& sandbox);
  uint32_t GuestPort(GuestService service) const {
    return vsock_port_ + static_cast<uint32_t>(service);
  }
  const Sandbox* Live(SandboxId id) const { return state_.graph.LiveSandbox(id); }

  boost::asio::io_context& io_;
  State& state_;
  Callers callers_;
  BrokerProgram program_;
  Brokers brokers_;
  BrokerPorts ports_;
  Taps taps_;
  FileWorkers file_workers_;
  Server agent_api_;
  uint32_t vsock_port_;
  Fence maintained_at_ = 0;

  std::vector<Watch> cid_listeners_;
  std::map<uint32_t, SandboxId> cids_;
  std::map<std::string, std::pair<SandboxId, std::vector<Watch>>> paths_;
};

}  // namespace capfence
