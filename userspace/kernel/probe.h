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

}  // namespace capfence
