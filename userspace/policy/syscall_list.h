// The built-in allow-list. It is part of what a policy file of version 1 means, on every host of a
// fleet and in every release, so no call is added to it or taken from it.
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

// Only unshare has this one, which implies CLONE_NEWNS. To clone it is CLONE_PARENT_SETTID.
inline constexpr uint64_t kUnshareEmptyMounts = 0x100000;

struct ListedSyscall {
  bool vital = false;        // Without it, a task could only end by a signal.
  std::string_view classes;  // If not empty, these classes decide the call instead of the filter.
};

const std::map<std::string_view, ListedSyscall>& ListedSyscalls();

}  // namespace capfence
