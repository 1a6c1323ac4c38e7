// A broker's main loop. It takes work from the daemon, watches over the sessions, and outlives the
// daemon for as long as it has any.
#pragma once

#include <capfence/maps.h>

#include <memory>
#include <span>

#include "base/error.h"
#include "base/fd.h"
#include "broker/socket_source.h"

namespace capfence::broker {

struct Timeouts;

class Server {
 public:
  // protocol.h describes the two sockets.
  Server(std::span<const cf_sandbox> sandboxes, Fd channel, Fd listener);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  Result<> LoadRoots();
  void UseSockets(SocketSource sockets);
  Timeouts& timeouts();
  // Returns once it will get no more work and has none, or the maps that it reads are gone.
  void Run();

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace capfence::broker
