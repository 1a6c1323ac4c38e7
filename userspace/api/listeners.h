// The listeners that open and close with sandboxes, as the routes see them.
#pragma once

#include "graph/model.h"
#include "kernel/containers.h"

namespace capfence {

class Listeners {
 public:
  virtual ~Listeners() = default;

  struct Proxy {
    uint16_t port = 0;
    uint64_t network = 0;  // The cookie of its namespace.
  };
  // Has the broker listen in the network namespace in which this launcher's command will run: the
  // sandbox's private one, or else the launcher's own. It does so at once if the sandbox needs the
  // broker, and otherwise gives nothing, and listens from when it does.
  virtual Result<std::optional<Proxy>> OpenProxy(const Sandbox& sandbox, int launcher_pid) = 0;
  // Has it listen in this container's network, for as long as that runs.
  virtual Result<> OpenForContainer(const Container& container) = 0;
  // Listens for the guest of a sandbox as it is about to be bound.
  virtual Result<> OpenVsock(const Sandbox& sandbox) = 0;
  virtual uint32_t vsock_port() const = 0;

  // Before a commit that gives a sandbox these taps: puts filters on those that are new to it, and
  // stops the packets of those that it loses.
  virtual Result<> PrepareTaps(const Sandbox& next) = 0;
  // After that commit, or its failure, and before a launch: makes its taps as the graph has them.
  virtual void SettleTaps(SandboxId sandbox) = 0;
};

}  // namespace capfence
