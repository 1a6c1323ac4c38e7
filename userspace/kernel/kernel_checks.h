// What the hooks need of the kernel's build and settings. Each is probed, and no version is read.
#pragma once

#include <string>
#include <vector>

namespace capfence {

struct Finding {
  std::string check;
  bool ok = false;
  std::string detail;
  std::string fix;  // Empty if ok, or if the fault is not the host's.
};

// Drops `fix` if `ok`.
Finding MakeFinding(std::string check, bool ok, std::string detail, std::string fix);

std::vector<Finding> InspectKernel();

}  // namespace capfence
