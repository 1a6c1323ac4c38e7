// The x86-64 system calls that this build has reviewed: those of Linux 7.3. Every other number
// fails with ENOSYS, whatever the kernel or the installed libseccomp knows.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace capfence {

// Their numbers, by name.
const std::map<std::string, int, std::less<>>& KnownSyscalls();

// The name of a call, or its number in decimal if it is not known.
std::string SyscallName(int number);

// Whether the call came with Linux 6.8 or later. Programs expect that it may be missing, and fall
// back on ENOSYS, but seldom on EPERM.
bool IsRecentSyscall(int number);

// The names in a list that spaces separate.
std::vector<std::string_view> SplitNames(std::string_view names);

}  // namespace capfence
