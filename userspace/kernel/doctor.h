// Whether this machine can enforce, and what to change if it cannot. Each feature of the kernel is
// probed, and no version is read.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace capfence {

struct Finding {
  std::string check;
  bool ok = false;
  std::string detail;
  std::string fix;  // Empty if ok, or if the fault is not the host's.
};

// For when the programs don't load, or load and deny nothing.
inline constexpr std::string_view kEnforcementFix =
    "boot a kernel that allows BPF-LSM programs and has bpf in lsm=, such as Debian's, and run "
    "outside any container";

// Whether this process can reach the pinned maps and the tagged tasks, as unloading must.
std::vector<Finding> InspectAccess(const std::string& pin_dir);

// InspectAccess, and every other check that needs nothing loaded.
std::vector<Finding> InspectHost(const std::string& pin_dir);

// InspectHost and, if that finds nothing wrong, a load of the real programs and one real denial. It
// pins nothing and leaves nothing behind.
std::vector<Finding> Diagnose(const std::string& pin_dir);

// The first finding that failed, as `unsupported_host` if it has a fix.
Result<> RequireAll(const std::vector<Finding>& findings);

}  // namespace capfence
