// The other ways to confine a process, each given the same paths as capfence.
#pragma once

#include <functional>

#include "tests/bench/peers/load.h"

namespace capfence::test {

// Confines the process that calls it.
using Confine = std::function<void()>;

// The filter that capfence loads under this policy.
Confine UnderSeccomp(const Load& load);
// Landlock's file rules, and then that filter. It has no rule for UDP, and none that denies.
Confine UnderLandlock(const Load& load);
// Loads a profile into the kernel, with the policy's deny rules.
Confine UnderAppArmor(const Load& load);
// Another process is notified of each open, pread, connect and send. It reads the path or the
// address, and lets the call continue.
Confine UnderSupervisor();

}  // namespace capfence::test
