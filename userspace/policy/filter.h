// Compiles an allow-list to a seccomp filter that never kills or signals.
#pragma once

#include <linux/sched.h>

#include <string>

#include "base/error.h"
#include "policy/syscalls.h"

namespace capfence {

// An ordinary filter refuses these to clone and unshare.
inline constexpr uint64_t kNamespaceFlags = CLONE_NEWTIME | CLONE_NEWNS | CLONE_NEWCGROUP |
                                            CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER |
                                            CLONE_NEWPID | CLONE_NEWNET;

// Only unshare has this one, which implies CLONE_NEWNS. To clone it is CLONE_PARENT_SETTID.
inline constexpr uint64_t kUnshareEmptyMounts = 0x100000;

// The bytes of an array of `struct sock_filter`. Refusals are recorded only if the filter is
// loaded with SECCOMP_FILTER_FLAG_LOG.
Result<std::string> CompileFilter(const SyscallSet& allowed);

// The same, and what a jailer needs to build namespaces. Each such call takes a privilege, bar the
// making of a user namespace, which a hook refuses.
Result<std::string> CompileJailerFilter(const SyscallSet& allowed);

// The same, and what else crun and runc need. The container's own filter comes on top of it.
Result<std::string> CompileRuntimeFilter(const SyscallSet& allowed);

// For a sandbox that may make namespaces. The hooks bound what it does in them.
Result<std::string> CompileNestedFilter(const SyscallSet& allowed);

}  // namespace capfence
