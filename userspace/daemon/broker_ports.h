// The TCP and UDP port to which the hooks steer a sandbox, and on which it finds the proxy. It is
// open in the daemon's network namespace, and in each other one in which a sandbox needs it.
#pragma once

#include <map>

#include "daemon/brokers.h"
#include "daemon/watch.h"

namespace capfence {

class BrokerPorts {
 public:
  // Opens again what the sandboxes had under an earlier daemon.
  BrokerPorts(boost::asio::io_context& io, Controller& controller, const Callers& callers,
              Brokers& brokers, std::optional<size_t> port);

  Result<std::optional<Listeners::Proxy>> OpenFor(const Sandbox& sandbox, int launcher_pid);
  Result<> OpenFor(const Container& container);
  // Opens what has come to be needed or had failed, and closes what no sandbox needs any more.
  void Maintain();

 private:
  struct Network {
    Fd namespace_file;  // Closed for the daemon's own.
    uint64_t cookie = 0;
    Watch connections, datagrams;
    std::map<SandboxId, BootTime> users;  // With the time of their last launch in it.
    bool is_containers =
        false;  // It is open until its containers end, whatever their sandboxes do.
  };
  struct Sockets;

  static Result<Sockets> Bind(uint16_t port);
  Result<Sockets> BindOnHost() const;
  Result<> Listen(Network& network, Sockets sockets);
  Result<> Open(Network& network);
  Result<Network*> NetworkOfLaunch(const Sandbox& sandbox, int pid);
  void Recover();

  boost::asio::io_context& io_;
  State& state_;
  Controller& controller_;
  Callers callers_;
  Brokers& brokers_;
  std::optional<size_t> fixed_port_;
  Network host_;
  std::map<FileId, Network> others_;  // By the namespace's inode.
  Fence maintained_at_ = 0;
  BootTime next_maintenance_ = 0;
};

}  // namespace capfence
