// What the daemon learns by running a thread in the probe's sandbox, which holds nothing.
#pragma once

#include "kernel/programs.h"

namespace capfence {

// Proves that the attached hooks enforce: the thread must be denied a `connect`.
Result<> ProveEnforcement(const Programs& programs);

// Removes the System V objects that destroyed sandboxes have made, which would otherwise stay until
// a reboot.
void RemoveOrphanedIpc(const Programs& programs);

}  // namespace capfence
