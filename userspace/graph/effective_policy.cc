#include "graph/effective_policy.h"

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
  return (*ceiling)[cls].Within(scopes);
}

bool Standing::AllowsSome(Class cls, const ScopeSet& scopes) const {
  return (*ceiling)[cls].AllowsSome(scopes);
}

ClassSet Standing::Required() const {
  ClassSet required;
  for (const ClassRule& rule : ceiling->rules) required |= rule.prerequisites;
  return required & ~stale;
}

void Standing::Count(const Capability& capability) {
  const size_t i = IndexOf(capability.cls);
  BootTime& until = capability.leased() ? usable_until[i] : unleased_until[i];
  if (capability.expires > until && AllowsSome(capability.cls, capability.scopes)) {
    until = capability.expires;
    usable_until[i] = std::max(usable_until[i], until);
  }
}

Standing StandingOf(const Graph& graph, const Sandbox& sandbox, std::span<const Capability> also) {
  Standing standing{&graph.epochs().CeilingOf(sandbox.epoch, sandbox.group),
                    graph.epochs().Stale(sandbox.epoch, sandbox.group)};
  standing.lease = graph.lease();
  const ClassSet required = standing.Required();
  if (required.none()) return standing;

  std::vector<const Capability*> held = graph.HeldBy(sandbox.id);
  for (const Capability& capability : also) held.push_back(&capability);
  for (const Capability* capability : held) {
    if (required[IndexOf(capability->cls)] && !capability->revoked()) standing.Count(*capability);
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
  if (!standing.AllowsSome(capability.cls, capability.scopes)) return "out_of_policy";
  if (standing.PrerequisitesUntil(capability.cls) <= now) return "prerequisite_missing";
  return "live";
}

}  // namespace capfence
