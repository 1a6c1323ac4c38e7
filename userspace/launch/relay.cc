#include "launch/relay.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <thread>

namespace capfence::launch {
namespace {

// Returns false if `from` failed. The other end may close after an answer that is still to be read.
bool CopyToEnd(int from, int to) {
  std::array<char, size_t{32} << 10> block;
  while (true) {
    const ssize_t got = TEMP_FAILURE_RETRY(recv(from, block.data(), block.size(), 0));
    if (got <= 0) return got == 0;
    if (send(to, block.data(), static_cast<size_t>(got), MSG_NOSIGNAL) != got) return true;
  }
}

}  // namespace

void Relay(int near, int far) {
  const std::jthread outward([=] { shutdown(far, CopyToEnd(near, far) ? SHUT_WR : SHUT_RDWR); });
  if (CopyToEnd(far, near)) {
    shutdown(near, SHUT_WR);
    return;
  }
  const linger reset{.l_onoff = 1, .l_linger = 0};
  setsockopt(near, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
  shutdown(near, SHUT_RD);
}

}  // namespace capfence::launch
