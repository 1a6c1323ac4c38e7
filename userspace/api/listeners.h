// The listeners that open and close with sandboxes, as the routes see them.
#pragma once

#include "graph/model.h"

namespace capfence {

class Listeners {
 public:
  virtual ~Listeners() = default;

  // Has the proxy listen where this sandbox's tasks will look for it, and returns its port.
  virtual Result<uint16_t> OpenProxy(const Sandbox& sandbox) = 0;
  // Listens for the guest of a sandbox as it is about to be bound.
  virtual Result<> OpenVsock(const Sandbox& sandbox) = 0;
  virtual uint32_t vsock_port() const = 0;
};

}  // namespace capfence
