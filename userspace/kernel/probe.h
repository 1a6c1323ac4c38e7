#pragma once

#include "kernel/maps.h"
#include "kernel/programs.h"

namespace capfence {

// Proves that the attached hooks enforce: a child enters a sandbox that holds nothing, and must be
// denied a `connect`. It forks, so call it before any thread starts.
Result<> ProveEnforcement(const Programs& programs);

}  // namespace capfence
