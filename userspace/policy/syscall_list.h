// The built-in allow-list. Calls are named as text, so the list builds with any libseccomp; one
// that the installed version doesn't know fails with ENOSYS, as on an older kernel.
#pragma once

#include <linux/sched.h>

#include <cstdint>
#include <map>
#include <string_view>

namespace capfence {

// Every filter refuses these to clone and unshare.
inline constexpr uint64_t kNamespaceFlags = CLONE_NEWTIME | CLONE_NEWNS | CLONE_NEWCGROUP |
                                            CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER |
                                            CLONE_NEWPID | CLONE_NEWNET;

struct ListedSyscall {
  bool vital = false;        // Without it, a task could only end by a signal.
  std::string_view classes;  // If not empty, these classes decide the call instead of the filter.
};

const std::map<std::string_view, ListedSyscall>& ListedSyscalls();

}  // namespace capfence
