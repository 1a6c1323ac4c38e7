#include "graph/effective_policy.h"

#include <algorithm>

namespace capfence {

BootTime EffectivePolicy::Earliest(Class cls,
                                   const std::array<BootTime, kClassCount>& times) const {
  BootTime until = kNever;
  for (size_t i = 0; i < kClassCount; ++i) {
    if ((*ceiling)[cls].prerequisites[i]) until = std::min(until, times[i]);
  }
  return until;
}

BootTime EffectivePolicy::PrerequisitesUntil(Class cls) const {
  return std::min(Earliest(cls, usable_until), std::max(Earliest(cls, unleased_until), lease));
}

ClassSet EffectivePolicy::MissingPrerequisites(Class cls, BootTime now) const {
  ClassSet missing;
  for (size_t i = 0; i < kClassCount; ++i) {
    missing[i] = (lease > now ? usable_until[i] : unleased_until[i]) <= now;
  }
  return missing & (*ceiling)[cls].prerequisites;
}

cf_reason EffectivePolicy::ReasonFor(const Sandbox& sandbox, Class cls, bool in_ceiling,
                                     BootTime now) const {
  return cf_policy_reason({.suspended = sandbox.suspended,
                           .stale_epoch = stale[IndexOf(cls)],
                           .out_of_policy = !in_ceiling,
                           .prerequisite_missing = PrerequisitesUntil(cls) <= now});
}

ClassSet EffectivePolicy::Required() const {
  ClassSet required;
  for (const ClassRule& rule : ceiling->rules) required |= rule.prerequisites;
  return required & ~stale;
}

void EffectivePolicy::Count(const Capability& capability) {
  const size_t i = IndexOf(capability.cls);
  BootTime& until = capability.leased() ? usable_until[i] : unleased_until[i];
  if (capability.expires > until && AllowsSome(capability.cls, capability.scopes)) {
    until = capability.expires;
    usable_until[i] = std::max(usable_until[i], until);
  }
}

EffectivePolicy EffectivePolicyOf(const Graph& graph, const Sandbox& sandbox,
                                  std::span<const Capability> also) {
  EffectivePolicy effective{&graph.epochs().CeilingOf(sandbox.epoch, sandbox.group),
                            graph.epochs().Stale(sandbox.epoch, sandbox.group)};
  effective.lease = graph.lease();
  const ClassSet required = effective.Required();
  if (required.none()) return effective;

  std::vector<const Capability*> held = graph.HeldBy(sandbox.id);
  for (const Capability& capability : also) held.push_back(&capability);
  for (const Capability* capability : held) {
    if (required[IndexOf(capability->cls)] && !capability->revoked()) effective.Count(*capability);
  }
  return effective;
}

cf_reason CapabilityReason(const Capability& capability, BootTime lease, BootTime now) {
  return cf_capability_reason({.revoked = capability.revoked(),
                               .expired = capability.expired(now),
                               .lease_lapsed = capability.leased() && lease <= now});
}

cf_reason StateOf(const Capability& capability, const Sandbox& holder,
                  const EffectivePolicy& effective, BootTime now) {
  const cf_reason own = CapabilityReason(capability, effective.lease, now);
  if (own != CF_ALLOWED) return own;  // It spares the comparison with the ceiling.
  return effective.ReasonFor(holder, capability.cls,
                             effective.AllowsSome(capability.cls, capability.scopes), now);
}

}  // namespace capfence
