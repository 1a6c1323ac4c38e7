// Plans the making, suspending and destroying of sandboxes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/authorize.h"
#include "graph/family.h"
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
  std::vector<Grant> implied;        // Such as the fs:exec that comes with --ro.
  std::vector<Grant> base;           // Already resolved. They never expire.
  std::vector<std::string> secrets;  // Each brings the grants that its use needs.
  const Sandbox* parent = nullptr;   // If set, every grant is delegated from what it holds.
  bool learning = false;
  uint64_t network = 0;
  std::vector<Scope> read_only;   // Resolved paths that no grant of a tree above them may write.
  std::vector<Scope> unsearched;  // Resolved trees in which `read_only_names` may not be written.
  std::vector<Scope> read_only_names;
  ResourceLimits resources;
};

// For what a request lists, before any work on it.
Result<> CheckGrantCount(const Limits& limits, size_t grants, const Terms& terms);

// What a child gets for `base`: as much of it as its parent can still pass on.
std::vector<Grant> BaseFrom(const Graph& graph, const Sandbox& parent, BootTime now);

// Each grant becomes a capability of its own, so that it can be revoked alone.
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
