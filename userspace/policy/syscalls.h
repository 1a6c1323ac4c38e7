// Which system calls an epoch's filter lets through.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "policy/syscall_table.h"

namespace capfence {

using SyscallSet = std::set<std::string, std::less<>>;

const SyscallSet& BuiltInSyscalls();

// Whether a policy may name the call under `allow`, or under `deny`. The error says why not.
Result<> CheckAllowable(std::string_view name);
Result<> CheckDeniable(std::string_view name);

// The calls of `earlier` that `later` lacks.
std::vector<std::string> Dropped(const SyscallSet& earlier, const SyscallSet& later);

// Whether the call passes every filter, or fails with ENOSYS in every filter, whatever the list.
bool IsAlwaysAllowed(std::string_view name);
bool IsNeverAllowed(std::string_view name);
// These calls pass no hook when they copy between pipes, and a named FIFO is a pipe. So they fail
// with ENOSYS even if a policy allows them. See bpf/decide/fifos.h.
inline bool PassesNoHook(std::string_view name) { return name == "tee" || name == "vmsplice"; }

}  // namespace capfence
