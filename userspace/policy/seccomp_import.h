// Turns a seccomp profile into an allow-list, and says wherever the two differ.
#pragma once

#include <string>
#include <vector>

#include "policy/seccomp_profile.h"
#include "policy/syscalls.h"

namespace capfence {

struct ImportedSyscalls {
  SyscallSet allowed;
  std::vector<std::string> notes;  // One printable line each.
};

// The notes leave out the calls in `overruled`, which the policy allows or denies by name.
ImportedSyscalls ImportSyscalls(const SeccompProfile& profile, const SyscallSet& overruled = {});

}  // namespace capfence
