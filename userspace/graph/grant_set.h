// Turns the grants of one request into capabilities, for a sandbox that is new or that is running.
// Each grant becomes a capability of its own, so that it can be revoked alone.
#pragma once

#include <string>
#include <vector>

#include "graph/grants.h"

namespace capfence {

struct GrantSet {
  std::vector<std::string> profiles;
  std::vector<Grant> grants;
  Terms terms;
  // These two are given even where the epoch allows none of them, and serve if a later one does.
  std::vector<Grant> implied;        // Such as the fs:exec that comes with --ro.
  std::vector<Grant> base;           // Already resolved. They never expire.
  std::vector<std::string> secrets;  // Each brings the grants that its use needs.
  const Sandbox* giver = nullptr;    // If set, every grant is delegated from what it holds.
  std::vector<Scope> read_only;      // Resolved paths that no grant of a tree above them may write.
  std::vector<Scope> unsearched;  // Resolved trees in which `read_only_names` may not be written.
  std::vector<Scope> read_only_names;

  std::vector<std::string> exact_paths;
};

// For what a request lists, before any work on it.
Result<> CheckGrantCount(const Limits& limits, size_t grants, const Terms& terms);

Result<std::vector<Capability>> MakeCapabilities(const Graph& graph, const Sandbox& sandbox,
                                                 const GrantSet& request, BootTime now,
                                                 bool keeps_exceptions = false);

// The field that lists them in the audit log.
Fact GrantsFact(const std::vector<Capability>& capabilities);

// Those of its capabilities of that class. The sandboxes above count too, or one could get through
// a child what was kept from it.
std::vector<Scope> ExceptionsAtOrAbove(const Graph& graph, const Sandbox& sandbox, Class cls);

// Each grant keeps those exceptions, unless they would leave nothing of it.
Result<Change> PlanGrant(const Graph& graph, const Principal& actor, const Sandbox& sandbox,
                         const GrantSet& request, BootTime now);

}  // namespace capfence
