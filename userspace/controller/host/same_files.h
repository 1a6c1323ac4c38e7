// Keeps a path from passing to a sandbox in which it means other files, as it can between mount
// namespaces. Both checks fail with `path_differs`.
#pragma once

#include "controller/kernel.h"
#include "controller/state.h"

namespace capfence {

// Whether it, or a sandbox that its grants came from, has had other mounts than the host's.
bool HasOwnMounts(const State& state, const Sandbox& sandbox);

Result<> CheckSameFiles(const State& state, const Kernel& kernel, const Sandbox& giver,
                        const Sandbox& receiver, const ScopeSet& scopes);

// For the operator's launcher, which brings its own mounts to what a parent gave its child.
Result<> CheckSameFiles(const State& state, const Kernel& kernel, const Sandbox& sandbox,
                        int launcher_pid);

}  // namespace capfence
