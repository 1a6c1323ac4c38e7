#include "base/inside.h"

#include <capfence/inside.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/fd.h"

namespace capfence {

bool IsInSandbox() {
  const Fd any(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return ioctl(any.get(), CF_IOCTL_ENTER, 0UL) != 0 && errno == CF_IOCTL_DONE;
}

}  // namespace capfence
