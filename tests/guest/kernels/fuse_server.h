// A FUSE file system in which every name is one backing file, which the kernel reads and writes
// without asking the server. Linux 6.9 and later.
#pragma once

#include <string>

#include "base/fd.h"

namespace capfence::test {

class PassthroughFuse {
 public:
  PassthroughFuse(std::string mount_point, const std::string& backing_file);
  PassthroughFuse(const PassthroughFuse&) = delete;
  PassthroughFuse& operator=(const PassthroughFuse&) = delete;
  ~PassthroughFuse();

 private:
  std::string mount_point_;
  pid_t server_ = 0;
};

}  // namespace capfence::test
