// One of the API's sockets, with a thread of its own. That reads requests and writes replies, and
// commits what is urgent, whatever the main thread is doing.
#pragma once

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <optional>
#include <thread>

#include "api/server.h"
#include "api/urgent.h"
#include "daemon/watch.h"
#include "kernel/callers.h"

namespace capfence {

class ApiSocket {
 public:
  // `io` is for it alone, and must outlive the loop of `queue`. `agents` tells which sandbox
  // connects, and is null for admin.sock.
  ApiSocket(boost::asio::io_context& io, RequestQueue& queue, Backend& backend, Service service,
            const Callers* agents, bool in_fleet);
  ApiSocket(const ApiSocket&) = delete;
  ApiSocket& operator=(const ApiSocket&) = delete;
  ~ApiSocket();

  // In place of any earlier one. Open connections stay.
  void Listen(Fd listener);
  const Server& server() const { return server_; }

 private:
  boost::asio::io_context& io_;
  const Graph& graph_;
  const Callers* agents_;
  UrgentRequests urgent_;
  Server server_;
  Watch listener_;
  std::thread thread_;
};

}  // namespace capfence
