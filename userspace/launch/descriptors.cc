#include "launch/descriptors.h"

#include <fcntl.h>
#include <unistd.h>

#include <climits>

namespace capfence::launch {

void ReserveStandardDescriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/", O_PATH | O_CLOEXEC);  // Takes the lowest free number.
  }
}

// Everything that we open is close-on-exec, and nothing that came through an exec can be.
bool IsInherited(int fd) { return fcntl(fd, F_GETFD) == 0; }

std::vector<int> DescriptorsToKeep(std::set<int> extra) {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (IsInherited(fd)) extra.insert(fd);
  }
  return {extra.begin(), extra.end()};
}

Result<> CloseAllBut(const std::vector<int>& kept) {
  unsigned first = 0;
  for (const unsigned fd : kept) {
    if (first < fd && close_range(first, fd - 1, 0) != 0) return FailErrno("close descriptors");
    first = fd + 1;
  }
  if (close_range(first, UINT_MAX, 0) != 0) return FailErrno("close descriptors");
  return {};
}

}  // namespace capfence::launch
