// Plans the making, suspending and destroying of sandboxes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/grants.h"

namespace capfence {

struct NewSandbox {
  std::optional<std::string> name;  // None: one is made from its id.
  std::string group{kDefaultGroup};
  std::optional<EpochNumber> epoch;  // None: the latest.
  std::vector<std::string> profiles;
  std::vector<Grant> grants;
  Terms terms;
  std::optional<ProcessId> ends_with;
  std::string scratch;
  // These two are given even where the epoch allows none of them, and serve if a later one does.
  std::vector<Grant> implied;  // Such as the fs:exec that comes with --ro.
  std::vector<Grant> base;     // Already resolved. They never expire.
};

// Each grant becomes a capability of its own, so that it can be revoked alone.
Result<Change> PlanCreate(const Graph& graph, const NewSandbox& request, BootTime now);

// Sandboxes by name, or all of one group.
struct Selection {
  std::vector<std::string> names;
  std::optional<std::string> group;
};
using Selected = std::vector<const Sandbox*>;

Result<Selected> Select(const Graph& graph, const Selection& selection);

Change PlanDestroy(const Graph& graph, const Selected& sandboxes);
Change PlanSuspension(const Graph& graph, const Selected& sandboxes, bool suspended);

// The fields that name the sandboxes of a change in the audit log.
std::vector<Fact> FactsOf(const std::vector<Sandbox>& sandboxes);

}  // namespace capfence
