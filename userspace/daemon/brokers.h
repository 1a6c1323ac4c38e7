// The daemon's side of capfence-broker: it starts the processes, and passes them connections and
// DNS queries that it has not read. One broker serves all sandboxes, but a family that holds a
// secret or a rule of net:http has its own, and so has each of a user's.
#pragma once

#include <capfence/names.h>

#include <list>
#include <map>

#include "api/router.h"
#include "broker/channel.h"
#include "broker/protocol.h"
#include "daemon/broker_program.h"
#include "daemon/options.h"
#include "kernel/callers.h"

namespace capfence {

class Brokers {
 public:
  // It goes on answering the brokers of an earlier daemon, until their streams end.
  Brokers(boost::asio::io_context& io, Backend& backend, const Callers& callers,
          BrokerProgram& program, const DaemonOptions& options);
  Brokers(const Brokers&) = delete;
  Brokers& operator=(const Brokers&) = delete;

  // Has it refused unless it comes from a live sandbox.
  void Serve(const Fd& connection, const cf_proxied& proxied);
  using Reply = std::function<void(std::string_view)>;
  void Answer(std::string_view dns_query, const cf_proxied& proxied, Reply reply);

  // Lets go of the brokers of families that have ended.
  void RetireUnused();

  // For an unload: ends the brokers that have outlived their daemon.
  static void StopAll(const std::string& folder);

 private:
  struct Broker {
    SandboxId family = 0;
    std::string socket_name;
    pid_t pid = 0;  // 0 if an earlier daemon started it.
    std::shared_ptr<broker::Channel> channel;
    std::map<uint64_t, Reply> replies;
  };
  using Entry = std::list<Broker>::iterator;

  Result<broker::Connection> Describe(const cf_proxied& proxied);
  broker::Caller CallerOf(const Sandbox& sandbox, const cf_caller& stamp) const;
  SandboxId BrokerFamilyOf(const broker::Caller& caller) const;
  Result<Entry> Send(SandboxId family, const broker::ToBroker& message, int attached);
  Result<Entry> Start(SandboxId family);
  Entry Attach(Broker broker, Fd socket, const broker::Settings& settings);
  void Take(Entry entry, const broker::FromBroker& message);
  void Retire(Entry entry);
  void Drop(Entry entry);

  boost::asio::io_context& io_;
  Backend& backend_;
  Controller& controller_;
  Callers callers_;
  BrokerProgram& program_;
  std::string folder_;
  std::string uid_;
  std::string filter_;
  broker::Settings settings_;
  std::list<Broker> all_;
  std::map<SandboxId, Entry> serving_;  // Those that get new work, by family.
  uint64_t last_datagram_ = 0;
};

}  // namespace capfence
