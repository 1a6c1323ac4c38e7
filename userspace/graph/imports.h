// Plans the making and revoking of capabilities whose parents are on other hosts.
#pragma once

#include <string>
#include <vector>

#include "graph/delegation.h"

namespace capfence {

// A delegation that the giver's host has found good at its end.
struct Import {
  Capability parent;  // Its origin is that host, and its expiry is on this host's clock.
  Sandbox giver;      // Only the name and the group count.
  EpochNumber token_epoch = 0;
  std::string receiver;
  Delegation request;  // Its terms have the id that the fleet knows the new capability by.
};

Result<Change> PlanImport(const Graph& graph, const Import& import, BootTime now);

// One commit for all of `imports`, of which there is at least one.
Change PlanRevokeImports(const Graph& graph, const std::vector<CapabilityId>& imports);

// A live capability, and then its ancestors on this host.
std::vector<CapabilityId> LineageOf(const Graph& graph, const Capability& capability);

}  // namespace capfence
