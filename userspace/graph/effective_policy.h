// What a sandbox's epoch makes of the capabilities that it holds.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "graph/graph.h"

namespace capfence {

struct EffectivePolicy {
  const Ceiling* ceiling = nullptr;
  ClassSet stale;
  // Of each class that some class requires: when the sandbox stops being able to use it.
  std::array<BootTime, kClassCount> usable_until{};
  std::array<BootTime, kClassCount> unleased_until{};  // The same, by this host's own capabilities.
  BootTime lease = 0;

  BootTime Earliest(
      Class cls, const std::array<BootTime, kClassCount>& times) const;  // Among its prerequisites.
  BootTime PrerequisitesUntil(Class cls) const;
  ClassSet MissingPrerequisites(Class cls, BootTime now) const;

  // The part of `scopes` that is within the ceiling.
  ScopeSet Usable(Class cls, const ScopeSet& scopes) const;
  bool AllowsSome(Class cls, const ScopeSet& scopes) const;

  ClassSet Required() const;  // By some class, and not stale.
  // Takes an unrevoked capability of such a class into the times above.
  void Count(const Capability& capability);
};

// `also` are capabilities that the sandbox is about to get.
EffectivePolicy EffectivePolicyOf(const Graph& graph, const Sandbox& sandbox,
                                  std::span<const Capability> also = {});

// "live", or the reason that the hooks would give for all that the capability covers.
std::string_view StateOf(const Capability& capability, const Sandbox& holder,
                         const EffectivePolicy& effective, BootTime now);

}  // namespace capfence
