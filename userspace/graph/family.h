// What a caller may see and do. An agent has the sandboxes beneath its own, and learns nothing of
// any other: not even whether it exists.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace capfence {

// The sandbox that is asking, or null for the operator.
using Caller = const Sandbox*;

bool IsBeneath(const Graph& graph, const Sandbox& sandbox, const Sandbox& ancestor);
bool Reaches(const Graph& graph, Caller caller, const Sandbox& sandbox);  // Itself too.
const Sandbox& RootOf(const Graph& graph, const Sandbox& sandbox);

// An agent may leave its own name off the front of a child's.
std::string FullName(Caller caller, std::string_view name);

Result<const Sandbox*> FindSandbox(const Graph& graph, Caller caller, std::string_view name);
Result<const Capability*> FindCapability(const Graph& graph, Caller caller, CapabilityId id);
std::vector<const Sandbox*> ListSandboxes(const Graph& graph, Caller caller);

// An agent revokes only what it, or a sandbox beneath it, has delegated.
Result<> CheckRevocable(const Graph& graph, Caller caller, const Capability& capability);

// These keep one family from filling the host.
Result<> CheckRoomForChild(const Graph& graph, const Sandbox& parent);
Result<> CheckFamilyRoom(const Graph& graph, const Sandbox& member,
                         std::span<const Capability> added);

}  // namespace capfence
