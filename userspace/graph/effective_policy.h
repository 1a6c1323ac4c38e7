// What a sandbox's epoch makes of the capabilities that it holds.
#pragma once

#include <array>
#include <span>

#include "graph/graph.h"
#include "policy/reason.h"

namespace capfence {

struct EffectivePolicy {
  const Ceiling* ceiling = nullptr;
  ClassSet stale;
  // Of each class that some class requires: when the sandbox stops being able to use it.
  std::array<BootTime, kClassCount> usable_until{};
  std::array<BootTime, kClassCount> unleased_until{};  // The same, by this host's own capabilities.
  BootTime lease = 0;

  // The earliest of `times` among the prerequisites of `cls`.
  BootTime Earliest(Class cls, const std::array<BootTime, kClassCount>& times) const;
  BootTime PrerequisitesUntil(Class cls) const;
  ClassSet MissingPrerequisites(Class cls, BootTime now) const;

  // The part of `scopes` that is within the ceiling.
  ScopeSet Usable(Class cls, const ScopeSet& scopes) const {
    return (*ceiling)[cls].Within(scopes);
  }
  bool AllowsSome(Class cls, const ScopeSet& scopes) const {
    return (*ceiling)[cls].AllowsSome(scopes);
  }

  // What this says of a live capability. `in_ceiling` is whether the ceiling allows the object.
  cf_reason ReasonFor(const Sandbox& sandbox, Class cls, bool in_ceiling, BootTime now) const;

  // The classes that some class requires, and that are not stale.
  ClassSet Required() const;
  // Extends the times above by an unrevoked capability of such a class.
  void Count(const Capability& capability);
};

// `also` are capabilities that the sandbox is about to get.
EffectivePolicy EffectivePolicyOf(const Graph& graph, const Sandbox& sandbox,
                                  std::span<const Capability> also = {});

// CF_ALLOWED if the capability itself is live. `lease` is the fleet's.
cf_reason CapabilityReason(const Capability& capability, BootTime lease, BootTime now);

// What the hooks would say of all that the capability covers.
cf_reason StateOf(const Capability& capability, const Sandbox& holder,
                  const EffectivePolicy& effective, BootTime now);

}  // namespace capfence
