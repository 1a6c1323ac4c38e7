#include "graph/verdict.h"

#include <algorithm>

#include "graph/effective_policy.h"

namespace capfence {
namespace {

template <typename Covers>
const Capability* FurthestCovering(const Graph& graph, const Sandbox& sandbox, Class cls,
                                   BootTime now, Covers covers) {
  const auto rank = [now](const Capability& capability) {
    return std::tuple(!capability.revoked(), !capability.expired(now), !capability.leased(),
                      capability.created_at);
  };
  const Capability* furthest = nullptr;
  for (const Capability* held : graph.HeldBy(sandbox.id)) {
    if (held->cls == cls && covers(*held) &&
        (furthest == nullptr || rank(*held) > rank(*furthest))) {
      furthest = held;
    }
  }
  return furthest;
}

// What would stand in the way of a live capability.
std::string_view Obstacle(const Sandbox& sandbox, const EffectivePolicy& effective, Class cls,
                          const Scope& object, BootTime now) {
  if (sandbox.suspended) return "suspended";
  if (effective.stale[IndexOf(cls)]) return "stale_epoch";
  if (!Contains((*effective.ceiling)[cls].Near({object}), object)) return "out_of_policy";
  return effective.PrerequisitesUntil(cls) <= now ? "prerequisite_missing" : "";
}

// For an object that no capability covers. A learning sandbox's own exceptions still hold.
bool IsWaived(const Graph& graph, const Sandbox& sandbox, Class cls, const Scope& object,
              BootTime now) {
  return sandbox.learning &&
         std::ranges::none_of(graph.HeldBy(sandbox.id), [&](const Capability* held) {
           return held->cls == cls && !held->revoked() && !held->expired(now) &&
                  Contains({held->scopes.allow, {}}, object);
         });
}

void Cite(const Graph& graph, const Capability& capability, BootTime now, Verdict& verdict) {
  verdict.capability = capability.id;
  verdict.until = std::min(capability.expires, capability.leased() ? graph.lease() : kNever);
  if (verdict.until <= now) verdict.reason = "lease_lapsed";
  if (capability.expired(now)) verdict.reason = "expired";
  if (capability.revoked()) verdict.reason = "revoked";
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
  Verdict verdict{cls, Obstacle(sandbox, effective, cls, object, now)};
  verdict.obstacle = verdict.reason;
  const bool mendable = (verdict.allowed() || verdict.reason == "prerequisite_missing") &&
                        CanGrantPrerequisites(effective, cls);
  const auto covers = [&](const Capability& held) {
    return Contains(held.scopes, object) &&
           (!by_name || (held.names_files && std::ranges::count(held.scopes.allow, object) > 0));
  };
  if (const Capability* capability = FurthestCovering(graph, sandbox, cls, now, covers)) {
    Cite(graph, *capability, now, verdict);
  } else if (!IsWaived(graph, sandbox, cls, object, now) || by_name || !verdict.allowed()) {
    verdict.reason = by_name ? "isolation" : "no_capability";
  }
  verdict.until = std::min(verdict.until, effective.PrerequisitesUntil(cls));
  verdict.grantable = !verdict.allowed() && mendable;
  return verdict;
}

std::optional<Verdict> JudgeLink(const Graph& graph, const Sandbox& sandbox, Class cls,
                                 const PathScope& link, BootTime now) {
  const EffectivePolicy effective = EffectivePolicyOf(graph, sandbox);
  const auto judge = [&](bool with_names) {
    const auto covers = [&](const Capability& held) {
      return Contains({held.scopes.allow, {}}, link) &&
             !(with_names && HidesLastName(held.scopes, link));
    };
    Verdict verdict{cls, "no_capability"};
    if (const Capability* capability = FurthestCovering(graph, sandbox, cls, now, covers)) {
      verdict.reason = "";
      Cite(graph, *capability, now, verdict);
    }
    return verdict;
  };
  Verdict verdict = judge(true);
  const bool excepted = !verdict.allowed() && judge(false).allowed();
  const bool denied = HidesLastName((*effective.ceiling)[cls].scopes, link);
  if (!excepted && !denied) return std::nullopt;
  if (verdict.allowed())
    verdict.reason = sandbox.suspended               ? "suspended"
                     : effective.stale[IndexOf(cls)] ? "stale_epoch"
                                                     : "out_of_policy";
  verdict.grantable = !denied;
  return verdict;
}

}  // namespace capfence
