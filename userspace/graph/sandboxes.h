// Plans the making, suspending and destroying of sandboxes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/authorize.h"
#include "graph/family.h"
#include "graph/grant_set.h"
#include "graph/grants.h"

namespace capfence {

// Its `giver` is its parent.
struct NewSandbox : GrantSet {
  std::optional<std::string> name;   // None: one is made from its id.
  std::optional<std::string> group;  // None: the parent's, the user's, or the default.
  std::optional<EpochNumber> epoch;  // None: the parent's, that for users, or the latest.
  std::optional<ProcessId> ends_with;
  std::string scratch;
  std::string home;
  bool learning = false;
  bool nested = false;
  uint64_t network = 0;
  ResourceLimits resources;
};

// What a child gets for `base`: as much of it as its parent can still pass on.
std::vector<Grant> BaseFrom(const Graph& graph, const Sandbox& parent, BootTime now);

Result<Change> PlanCreate(const Graph& graph, const Principal& actor, const NewSandbox& request,
                          BootTime now);

// Sandboxes by name, or all of one group.
struct Selection {
  std::vector<std::string> names;
  std::optional<std::string> group;
};
using Selected = std::vector<const Sandbox*>;

// An agent selects only by name, and never itself.
Result<Selected> Select(const Graph& graph, const Principal& actor, const Selection& selection);

// Both take along the sandboxes beneath, whose tasks a parent could otherwise go on using.
Change PlanDestroy(const Graph& graph, const Principal& actor, const Selected& sandboxes);
Result<Change> PlanSuspension(const Graph& graph, const Principal& actor, const Selected& sandboxes,
                              ChangeKind kind);  // To begin one, or to end it.

// The fields that name the sandboxes of a change in the audit log.
std::vector<Fact> FactsOf(const std::vector<Sandbox>& sandboxes);

}  // namespace capfence
