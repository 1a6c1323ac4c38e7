#include "tests/unit/cli/inside.h"

#include <sys/socket.h>

#include <cerrno>

#include "base/inside.h"

namespace capfence {
namespace {

bool inside = false;
int busy = 0;

}  // namespace

PretendInside::PretendInside(int busy_connects) {
  inside = true;
  busy = busy_connects;
}

PretendInside::~PretendInside() {
  inside = false;
  busy = 0;
}

// With this, the linker leaves the real one in its archive.
bool IsInSandbox() { return inside; }

extern "C" int __real_connect(int fd, const sockaddr* address, socklen_t length);
extern "C" int __wrap_connect(int fd, const sockaddr* address, socklen_t length) {
  if (busy == 0) return __real_connect(fd, address, length);
  --busy;
  errno = EBUSY;
  return -1;
}

}  // namespace capfence
