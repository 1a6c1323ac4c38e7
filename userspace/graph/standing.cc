#include "graph/standing.h"

#include <algorithm>

namespace capfence {

BootTime Standing::Earliest(Class cls, const std::array<BootTime, kClassCount>& times) const {
  BootTime until = kNever;
  for (size_t i = 0; i < kClassCount; ++i) {
    if ((*ceiling)[cls].prerequisites[i]) until = std::min(until, times[i]);
  }
  return until;
}

BootTime Standing::PrerequisitesUntil(Class cls) const {
  return std::min(Earliest(cls, usable_until), std::max(Earliest(cls, unleased_until), lease));
}

ClassSet Standing::MissingPrerequisites(Class cls, BootTime now) const {
  ClassSet missing;
  for (size_t i = 0; i < kClassCount; ++i) {
    missing[i] = (lease > now ? usable_until[i] : unleased_until[i]) <= now;
  }
  return missing & (*ceiling)[cls].prerequisites;
}

ScopeSet Standing::Usable(Class cls, const ScopeSet& scopes) const {
  return Intersect(scopes, (*ceiling)[cls].scopes);
}

Standing StandingOf(const Graph& graph, const Sandbox& sandbox, std::span<const Capability> also) {
  Standing standing{&graph.epochs().CeilingOf(sandbox.epoch, sandbox.group),
                    graph.epochs().Stale(sandbox.epoch, sandbox.group)};
  standing.lease = graph.lease();
  ClassSet required;
  for (const ClassRule& rule : standing.ceiling->rules) required |= rule.prerequisites;
  required &= ~standing.stale;
  if (required.none()) return standing;

  std::vector<const Capability*> held = graph.HeldBy(sandbox.id);
  for (const Capability& capability : also) held.push_back(&capability);
  for (const Capability* capability : held) {
    const size_t i = IndexOf(capability->cls);
    BootTime& until = capability->leased() ? standing.usable_until[i] : standing.unleased_until[i];
    if (required[i] && !capability->revoked() && capability->expires > until &&
        !IsEmpty(standing.Usable(capability->cls, capability->scopes))) {
      until = capability->expires;
      standing.usable_until[i] = std::max(standing.usable_until[i], until);
    }
  }
  return standing;
}

std::string_view StateOf(const Capability& capability, const Sandbox& holder,
                         const Standing& standing, BootTime now) {
  if (capability.revoked()) return "revoked";
  if (capability.expired(now)) return "expired";
  if (capability.leased() && standing.lease <= now) return "lease_lapsed";
  if (holder.suspended) return "suspended";
  if (standing.stale[IndexOf(capability.cls)]) return "stale_epoch";
  if (IsEmpty(standing.Usable(capability.cls, capability.scopes))) return "out_of_policy";
  if (standing.PrerequisitesUntil(capability.cls) <= now) return "prerequisite_missing";
  return "live";
}

}  // namespace capfence
