// Socket calls that several programs make.
#pragma once

#include <cstdint>
#include <string>

#include "base/error.h"
#include "base/fd.h"

namespace capfence {

// The cookie of a socket's network namespace, which no other namespace ever gets. 0 on failure.
uint64_t NetworkOf(int socket);
uint64_t CurrentNetwork();
Result<> BringUpLoopback();  // Of a network namespace that this thread has just made.

// A listener on 127.0.0.1. Port 0 lets the kernel choose.
Result<Fd> ListenOnLoopback(uint16_t port);
uint16_t PortOf(int socket);

// A microVM's guest finds each of these at its offset from the daemon's --vsock-port.
enum class GuestService : uint8_t { kApi, kProxy, kFiles };
inline constexpr uint32_t kDefaultVsockPort = 7440;

struct VsockAddress {
  uint32_t cid = 0;
  uint32_t port = 0;
};
// "vsock:CID:PORT".
std::optional<VsockAddress> ParseVsock(std::string_view text);
std::string FormatVsock(VsockAddress address);
// Sets errno if it fails.
Fd ConnectToVsock(VsockAddress address);

}  // namespace capfence
