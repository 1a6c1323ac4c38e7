// Which system calls an epoch's filter lets through.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace capfence {

// The x86-64 system calls that this build has reviewed, those of Linux 7.3, with their numbers.
// Every other number fails with ENOSYS, whatever the kernel or the installed libseccomp knows.
const std::map<std::string, int, std::less<>>& KnownSyscalls();

// The name of a call, or its number in decimal if it is not known.
std::string SyscallName(int number);

// Whether the call came with Linux 6.8 or later. Programs expect that it may be missing, and fall
// back on ENOSYS, but seldom on EPERM.
bool IsRecentSyscall(int number);

// The names in a list that spaces separate.
std::vector<std::string_view> SplitNames(std::string_view names);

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
inline bool TakesNamespaceFlags(std::string_view name) {
  return name == "clone" || name == "unshare";
}
// These calls pass no hook when they copy between pipes, and a named FIFO is a pipe. So they fail
// with ENOSYS even if a policy allows them. See bpf/decide/fifos.h.
inline bool PassesNoHook(std::string_view name) { return name == "tee" || name == "vmsplice"; }

}  // namespace capfence
