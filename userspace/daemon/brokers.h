// The daemon's side of capfence-broker: it starts the processes, passes them connections that it
// has not read from, and answers their questions.
#pragma once

#include <map>

#include "api/router.h"
#include "daemon/options.h"
#include "daemon/watch.h"

namespace capfence {

class Brokers {
 public:
  Brokers(boost::asio::io_context& io, Backend& backend, const DaemonOptions& options);
  Brokers(const Brokers&) = delete;
  Brokers& operator=(const Brokers&) = delete;
  ~Brokers();

  // Both close the connection unless it comes from a live sandbox.
  void Proxy(const Fd& connection, const cf_caller& caller);
  void ServeFile(const Fd& connection, const cf_caller& caller);

  void Reap();

 private:
  Result<pid_t> Spawn(std::vector<std::string> words, const std::vector<int>& fds) const;
  Result<> StartProxy();
  void StopProxy();
  void Answer(int questions);
  Result<> StartFileWorker(const Fd& connection, const cf_caller& caller, const Sandbox& sandbox);

  boost::asio::io_context& io_;
  Backend& backend_;
  std::string program_;
  Fd program_file_;  // Kept open, since an upgrade may put an incompatible program at that path.
  std::string agent_socket_;
  size_t uid_;
  pid_t proxy_ = 0;
  Fd connections_;
  Watch questions_;
  std::map<pid_t, SandboxId> children_;  // File workers, and stopped proxies with the id 0.
};

}  // namespace capfence
