// The way from one namespace's taps to the broker: a veth pair, whose far end is in a namespace
// that has nothing but the daemon's port. Both outlive the daemon, as the broker's streams do.
#pragma once

#include "controller/host/networks.h"
#include "daemon/brokers.h"
#include "daemon/watch.h"
#include "kernel/tap_programs.h"

namespace capfence {

class TapBroker {
 public:
  struct Context {
    boost::asio::io_context& io;
    Brokers& brokers;
    const TapPrograms& programs;
    const Networks& far_ends;  // By the cookie of the taps' namespace.
    const std::string& device_name;
    uint16_t port;
  };

  // It takes over what an earlier daemon made, if that is whole.
  static Result<TapBroker> Open(const Context& context, Netlink& near);
  static void Remove(const Networks& far_ends, const std::string& device_name, Netlink& near);

  uint32_t device() const { return device_; }
  uint16_t port() const { return port_; }

 private:
  uint32_t device_ = 0;
  uint16_t port_ = 0;
  std::vector<Watch> watches_;
};

}  // namespace capfence
