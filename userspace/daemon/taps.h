// Keeps the filters on each bound tap, and its entries in cf_taps true, as devices, addresses and
// routes come and go.
#pragma once

#include <map>
#include <set>

#include "controller/bpf_kernel.h"
#include "daemon/tap_broker.h"

namespace capfence {

class Taps {
 public:
  // Gives an earlier daemon's taps the filters of this build. `folder` is for TapBroker.
  Taps(boost::asio::io_context& io, const State& state, const BpfKernel& kernel, Brokers& brokers,
       std::string folder);
  Taps(const Taps&) = delete;
  Taps& operator=(const Taps&) = delete;

  // As in Listeners.
  Result<> Prepare(const Sandbox& next);
  void Settle(SandboxId id);

  // Lets go of the taps of sandboxes that have ended.
  void Maintain();

 private:
  struct Binding {
    SandboxId sandbox = 0;
    Tap tap;
    uint32_t index = 0;   // Of the device that has this daemon's filters, or 0.
    uint32_t master = 0;  // Its bridge.
    std::string warning;  // The last that was logged.
  };
  struct Network {
    Netlink netlink;
    Watch announcements;
    std::optional<TapBroker> broker;
    std::map<std::string, Binding> bindings;  // By device.
    // Devices that are bound no more. A VMM may still have one open, even through vhost-net, so it
    // keeps its filters until then, and those pass nothing.
    std::set<uint32_t> closed;
  };

  Result<> LoadPrograms();
  Result<Network*> NetworkAt(const std::string& netns);
  Result<> OpenBroker(Network& network);
  Result<> PrepareOne(const Sandbox& sandbox, const Tap& tap);
  Result<> Filter(Network& network, Binding& binding, const NetworkDevice& device);
  Result<> Refresh(Network& network, Binding& binding);
  void RefreshOrWarn(Network& network, Binding& binding);
  void Close(Network& network, Binding& binding);
  void UnbindUnless(const std::function<bool(const Binding&)>& stays);
  void ReleaseClosed(Network& network);
  void OnAnnouncements(uint64_t cookie, int socket);
  void Recover();

  boost::asio::io_context& io_;
  const State& state_;
  const BpfKernel& kernel_;
  Brokers& brokers_;
  Networks far_ends_;
  std::string veth_name_;
  TapTable table_;
  std::optional<TapPrograms> programs_;
  std::map<uint64_t, Network> networks_;  // By cookie.
  Fence maintained_at_ = 0;
};

}  // namespace capfence
