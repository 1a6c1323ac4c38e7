// What the daemon learns by running a thread in the probe's sandbox, which holds nothing.
#pragma once

#include <functional>

#include "kernel/maps.h"
#include "kernel/programs.h"

namespace capfence {

// Proves that the attached hooks enforce: a thread enters a sandbox that holds nothing, and must be
// denied a `connect`.
Result<> ProveEnforcement(const Programs& programs);

// Runs `work` on a new thread in that sandbox. Both return 0 or an errno.
int RunInProbeSandbox(const Programs& programs, const std::function<int()>& work);

// Removes the System V objects that destroyed sandboxes have made, which would otherwise stay until
// a reboot.
void RemoveOrphanedIpc(const Programs& programs);

}  // namespace capfence
