// A family is a sandbox that the operator or a user made, and all those beneath it. These quotas
// keep one from filling the host.
#pragma once

#include <span>

#include "graph/graph.h"

namespace capfence {

const Sandbox& RootOf(const Graph& graph, const Sandbox& sandbox);
bool IsAtOrBeneath(const Graph& graph, SandboxId id, SandboxId top);

// Whether it holds a host name, or has a private network.
bool NeedsBroker(const Graph& graph, const Sandbox& sandbox);

// No less than what its scopes take in the kernel's table.
size_t EntriesOf(const Capability& capability);

Result<> CheckRoomForChild(const Graph& graph, const Sandbox& parent);
Result<> CheckFamilyRoom(const Graph& graph, const Sandbox& member,
                         std::span<const Capability> added);

}  // namespace capfence
