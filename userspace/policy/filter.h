// Compiles an allow-list to a seccomp filter that never kills or signals.
#pragma once

#include <string>

#include "base/error.h"
#include "policy/syscalls.h"

namespace capfence {

// The bytes of an array of `struct sock_filter`. Refusals are recorded only if the filter is
// loaded with SECCOMP_FILTER_FLAG_LOG.
Result<std::string> CompileFilter(const SyscallSet& allowed);

// The same, and what a jailer needs to build namespaces. Each such call takes a privilege, bar the
// making of a user namespace, which a hook refuses.
Result<std::string> CompileJailerFilter(const SyscallSet& allowed);

}  // namespace capfence
