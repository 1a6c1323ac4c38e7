// What sets a user's sandboxes apart from the operator's: their names, group, epoch and quotas.
#pragma once

#include <span>
#include <string>

#include "graph/graph.h"

namespace capfence {

// "@alice" for a user, and otherwise empty. It follows the name of each sandbox that they make, so
// no two users' names collide.
std::string NameSuffixOf(const Principal& principal);

// The latest epoch to which a sandbox was ever bound, so that a user starts no policy roll.
const Epoch& EpochForUsers(const Graph& graph);

std::string GroupOf(const Graph& graph, const Principal& user);

// A sandbox keeps its group for life. If the policy has since put its owner in another, the owner
// may add nothing to it.
Result<> CheckOwnersGroup(const Graph& graph, const Principal& actor, const Sandbox& sandbox);

// Whether the owner of `holder`, which may be new, has room for it and for `added`.
Result<> CheckUserRoom(const Graph& graph, const Sandbox& holder,
                       std::span<const Capability> added);

}  // namespace capfence
