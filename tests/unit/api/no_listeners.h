#pragma once

#include "api/listeners.h"

namespace capfence {

// For a router with no sockets.
struct NoListeners : Listeners {
  Result<uint16_t> OpenProxy(const Sandbox&) override { return 7440; }
  Result<> OpenVsock(const Sandbox&) override { return {}; }
  uint32_t vsock_port() const override { return 7440; }
};

}  // namespace capfence
