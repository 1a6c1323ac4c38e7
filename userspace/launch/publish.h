// Shows ports of a private network on the host's loopback. The relay is a process of the sandbox,
// so the hooks judge its listeners as net:bind, and a revoke cuts its connections.
#pragma once

#include <cstdint>
#include <vector>

#include "base/error.h"
#include "base/fd.h"

namespace capfence::launch {

struct PublishedPort {
  uint16_t on_host = 0;
  uint16_t inside = 0;
};

class Publisher {
 public:
  // Call it before joining the private network. It fails if a port is taken.
  static Result<Publisher> Listen(const std::vector<PublishedPort>& ports);
  std::vector<int> descriptors() const;
  // Call it inside the sandbox. The relay runs until that ends.
  Result<> Start();

 private:
  struct Listener {
    Fd socket;
    uint16_t inside = 0;
  };
  [[noreturn]] void Serve() const;

  std::vector<Listener> listeners_;
  size_t command_line_bytes_ = 0;
};

}  // namespace capfence::launch
