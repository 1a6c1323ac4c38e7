// Whether this machine can enforce, and what to change if it cannot.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "kernel/kernel_checks.h"

namespace capfence {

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
