#include "graph/verdict.h"

#include <algorithm>

#include "graph/effective_policy.h"

namespace capfence {
namespace {

// By the capabilities alone. Of those that `covers` picks, it cites one that passes the most
// checks.
template <typename Covers>
Verdict JudgeCapabilities(const Graph& graph, const Sandbox& sandbox, Class cls, BootTime now,
                          Covers covers) {
  const auto rank = [&](const Capability& capability) {
    return std::tuple(CapabilityReason(capability, graph.lease(), now), !capability.leased(),
                      capability.created_at);
  };
  const Capability* best = nullptr;
  for (const Capability* held : graph.HeldBy(sandbox.id)) {
    if (held->cls == cls && covers(*held) && (best == nullptr || rank(*held) > rank(*best)))
      best = held;
  }
  if (best == nullptr) return {cls, CF_NO_CAPABILITY};
  return {.cls = cls,
          .reason = CapabilityReason(*best, graph.lease(), now),
          .capability = best->id,
          .until = std::min(best->expires, best->leased() ? graph.lease() : kNever)};
}

// Whether a live capability would cover the object if it had no exceptions.
bool IsInLiveScope(const Graph& graph, const Sandbox& sandbox, Class cls, const Scope& object,
                   BootTime now) {
  const auto covers = [&](const Capability& held) {
    return Contains({held.scopes.allow, {}}, object);
  };
  return JudgeCapabilities(graph, sandbox, cls, now, covers).allowed();
}

bool HidesLastName(const ScopeSet& scopes, const PathScope& link) {
  ScopeSet all_but_names{{PathScope{"/"}}};
  std::ranges::copy_if(scopes.exclude, std::back_inserter(all_but_names.exclude),
                       [](const Scope& scope) { return std::holds_alternative<NameScope>(scope); });
  return !Contains(all_but_names, PathScope{link.path.substr(link.path.rfind('/'))});
}

bool CanGrantPrerequisites(const EffectivePolicy& effective, Class cls) {
  return std::ranges::all_of(kAllClasses, [&](Class other) {
    return !(*effective.ceiling)[cls].prerequisites[IndexOf(other)] ||
           ((*effective.ceiling)[other].allowed && !effective.stale[IndexOf(other)]);
  });
}

}  // namespace

Verdict Judge(const Graph& graph, const Sandbox& sandbox, Class cls, const Scope& object,
              bool by_name, BootTime now) {
  const EffectivePolicy effective = EffectivePolicyOf(graph, sandbox);
  const auto covers = [&](const Capability& held) {
    return Contains(held.scopes, object) &&
           (!by_name || (held.names_files && std::ranges::count(held.scopes.allow, object) > 0));
  };
  Verdict verdict = JudgeCapabilities(graph, sandbox, cls, now, covers);
  const bool in_ceiling = Contains((*effective.ceiling)[cls].Near({object}), object);
  verdict.policy = effective.ReasonFor(sandbox, cls, in_ceiling, now);
  verdict.reason = cf_access_reason(
      {.capability = verdict.reason,
       .policy = verdict.policy,
       .by_name = by_name,
       .learning = sandbox.learning,
       .excepted = sandbox.learning && IsInLiveScope(graph, sandbox, cls, object, now)});
  verdict.until = std::min(verdict.until, effective.PrerequisitesUntil(cls));
  verdict.grantable = !verdict.allowed() &&
                      (verdict.policy == CF_ALLOWED || verdict.policy == CF_PREREQUISITE_MISSING) &&
                      CanGrantPrerequisites(effective, cls);
  return verdict;
}

std::optional<Verdict> JudgeLink(const Graph& graph, const Sandbox& sandbox, Class cls,
                                 const PathScope& link, BootTime now) {
  const EffectivePolicy effective = EffectivePolicyOf(graph, sandbox);
  Verdict verdict = JudgeCapabilities(graph, sandbox, cls, now, [&](const Capability& held) {
    return Contains({held.scopes.allow, {}}, link) && !HidesLastName(held.scopes, link);
  });
  const bool excepted = !verdict.allowed() && IsInLiveScope(graph, sandbox, cls, link, now);
  // The hooks have no rules for a class that allows nothing, so they deny the link's target.
  const ClassRule& rule = (*effective.ceiling)[cls];
  const bool denied = rule.allowed && HidesLastName(rule.scopes, link);
  if (!excepted && !denied) return std::nullopt;
  if (verdict.allowed()) verdict.reason = effective.ReasonFor(sandbox, cls, false, now);
  verdict.grantable = !denied;
  return verdict;
}

}  // namespace capfence
