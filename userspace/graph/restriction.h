// A revoke, a suspend or a destroy: the changes that wait for no other. docs/internals/fence.md
// says how.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/sandboxes.h"

namespace capfence {

struct Restriction {
  enum class Kind : uint8_t { kRevoke, kSuspend, kDestroy };  // cf_pending has these numbers.

  Kind kind;
  Principal actor;
  std::vector<uint64_t> targets;  // One capability, or the sandboxes that were named.
};

ChangeKind ChangeKindOf(Restriction::Kind kind);

// A restriction as the caller asks for it, before its targets are looked up.
struct RestrictionRequest {
  Restriction::Kind kind;
  CapabilityId capability = 0;  // To revoke.
  Selection selection;          // To suspend or destroy.
};

// Finds its targets, and checks that the actor may do this to them.
Result<Restriction> Resolve(const Graph& graph, const Principal& actor,
                            const RestrictionRequest& request);

// A target that is gone is left out, so that this can be planned again on a later graph.
Change PlanRestriction(const Graph& graph, const Restriction& restriction);

// What the kernel has in force, which the graph can be behind or ahead of.
struct InForce {
  std::function<bool(SandboxId)> sandbox;        // Made, and not destroyed.
  std::function<bool(CapabilityId)> capability;  // Made, and not revoked.
};

// Plans like PlanRestriction, but against `in_force`, with no fence value and with empty `scopes`
// and `except`. Returns nothing if a sandbox that it names is not in force, or if it affects more
// than `most` sandboxes and capabilities.
std::optional<Change> PlanAhead(const Graph& graph, const InForce& in_force,
                                const Restriction& restriction, size_t most);

}  // namespace capfence
