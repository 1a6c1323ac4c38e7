// Starts a process for each request of a microVM's guest for a host file.
#pragma once

#include <map>

#include "api/router.h"
#include "daemon/broker_program.h"

namespace capfence {

class FileWorkers {
 public:
  FileWorkers(Backend& backend, BrokerProgram& program, std::string agent_socket)
      : backend_(backend), program_(program), agent_socket_(std::move(agent_socket)) {}

  // It refuses the connection unless it comes from a live sandbox.
  void Serve(const Fd& connection, const cf_caller& caller);

 private:
  Result<> Start(const Fd& connection, const cf_caller& caller, const Sandbox& sandbox);

  Backend& backend_;
  BrokerProgram& program_;
  std::string agent_socket_;
  std::map<pid_t, SandboxId> workers_;
};

// Counts a guest's connection as one of its sandbox's requests, or fails if it has made too many.
Result<> ChargeAsRequest(Backend& backend, const cf_caller& caller);

}  // namespace capfence
