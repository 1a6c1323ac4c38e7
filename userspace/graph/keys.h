// Plans the rotation of the keys that sign tokens. No hook looks at a token, so neither step
// interrupts any access.
#pragma once

#include "graph/graph.h"
#include "graph/token.h"

namespace capfence {

// The new key signs from then on, and the earlier ones still verify.
Change PlanRotation(const Graph& graph, const Keyring& keys);

// The tokens that the key signed are `forged` from then on. Their capabilities live.
Result<Change> PlanRetirement(const Graph& graph, const Keyring& keys, uint64_t id);

}  // namespace capfence
