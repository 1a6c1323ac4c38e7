#pragma once

#include "api/listeners.h"

namespace capfence {

// For a router with no sockets.
struct NoListeners : Listeners {
  Result<std::optional<Proxy>> OpenProxy(const Sandbox&, int) override { return std::nullopt; }
  Result<> OpenForContainer(const Container&) override { return {}; }
  Result<> OpenVsock(const Sandbox&) override { return {}; }
  Result<> PrepareTaps(const Sandbox&) override { return {}; }
  void SettleTaps(SandboxId) override {}
  uint32_t vsock_port() const override { return 7440; }
};

}  // namespace capfence
