#include "graph/verdict.h"

#include <algorithm>

#include "graph/effective_policy.h"
#include "graph/held_secrets.h"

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

// Learning the whole host would undo such a rule, or its revoke.
bool HasRuleFor(const Graph& graph, const Sandbox& sandbox, const HostScope& host) {
  return std::ranges::any_of(graph.HeldBy(sandbox.id), [&](const Capability* held) {
    return held->cls == Class::kNetHttp && Contains(HostsIn({held->scopes.allow}), host);
  });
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

// Adds to a verdict by the capabilities what the epoch says of it.
Verdict WithPolicy(Verdict verdict, const Sandbox& sandbox, const EffectivePolicy& effective,
                   bool in_ceiling, cf_access_facts facts, BootTime now) {
  const Class cls = verdict.cls;
  facts.capability = verdict.reason;
  facts.policy = verdict.policy = effective.ReasonFor(sandbox, cls, in_ceiling, now);
  facts.learning = sandbox.learning && cf_can_be_waived(static_cast<cf_class>(cls));
  verdict.reason = cf_access_reason(facts);
  verdict.until = std::min(verdict.until, effective.PrerequisitesUntil(cls));
  verdict.grantable = !verdict.allowed() &&
                      (verdict.policy == CF_ALLOWED || verdict.policy == CF_PREREQUISITE_MISSING) &&
                      CanGrantPrerequisites(effective, cls);
  return verdict;
}

// Whether the class allows anything at all with `host`, at any of its ports.
Verdict JudgeSomeUse(const Graph& graph, const Sandbox& sandbox, Class cls, const HostScope& host,
                     BootTime now) {
  const EffectivePolicy effective = EffectivePolicyOf(graph, sandbox);
  const ScopeSet wanted{{host}};
  const ScopeSet ceiling = Intersect(
      wanted, HostsIn((*effective.ceiling)[cls].Near(
                  {cls == Class::kNetHttp ? Scope(HttpScope{.host = host}) : Scope(host)})));
  const auto judge_within = [&](const ScopeSet& hosts, bool with_exceptions) {
    return JudgeCapabilities(graph, sandbox, cls, now, [&](const Capability& held) {
      return !IsEmpty(
          Intersect(hosts, HostsIn(with_exceptions ? held.scopes : ScopeSet{held.scopes.allow})));
    });
  };
  const Verdict usable = judge_within(ceiling, true);
  const Verdict held = usable.allowed() ? usable : judge_within(wanted, true);
  const bool in_ceiling = held.allowed() ? usable.allowed() : !IsEmpty(ceiling);
  return WithPolicy(held, sandbox, effective, in_ceiling,
                    {.excepted = sandbox.learning && judge_within(wanted, false).allowed()}, now);
}

// A host that the policy denies to net:connect gets no requests either.
Verdict Better(const Graph& graph, const Sandbox& sandbox, const HostScope& host,
               const Verdict& connect, Verdict http) {
  const ClassRule& rule =
      graph.epochs().CeilingOf(sandbox.epoch, sandbox.group)[Class::kNetConnect];
  if (Covers({rule.Near({host}).exclude}, {{host}})) {
    http.policy = std::min(http.policy, CF_OUT_OF_POLICY);
    http.reason = std::min(http.reason, CF_OUT_OF_POLICY);
    http.grantable = false;
  }
  return http.reason > connect.reason ? http : connect;
}

std::vector<Scope> DeniedRequestsNear(const Graph& graph, const Sandbox& sandbox,
                                      const HttpScope& scope) {
  return graph.epochs()
      .CeilingOf(sandbox.epoch, sandbox.group)[Class::kNetHttp]
      .Near({scope})
      .exclude;
}

}  // namespace

Verdict Judge(const Graph& graph, const Sandbox& sandbox, Class cls, const Scope& object,
              bool by_name, BootTime now) {
  const auto* host = std::get_if<HostScope>(&object);
  if (host != nullptr && host->first_port != host->last_port)
    return JudgeSomeUse(graph, sandbox, cls, *host, now);
  const EffectivePolicy effective = EffectivePolicyOf(graph, sandbox);
  const auto covers = [&](const Capability& held) {
    return Contains(held.scopes, object) &&
           (!by_name || (held.names_files && std::ranges::count(held.scopes.allow, object) > 0));
  };
  return WithPolicy(
      JudgeCapabilities(graph, sandbox, cls, now, covers), sandbox, effective,
      Contains((*effective.ceiling)[cls].Near({object}), object),
      {.by_name = by_name,
       .excepted = sandbox.learning && (IsInLiveScope(graph, sandbox, cls, object, now) ||
                                        (host != nullptr && HasRuleFor(graph, sandbox, *host)))},
      now);
}

Verdict JudgeHost(const Graph& graph, const Sandbox& sandbox, const HostScope& host, BootTime now) {
  const Verdict connect = Judge(graph, sandbox, Class::kNetConnect, host, false, now);
  if (connect.allowed()) return connect;
  return Better(graph, sandbox, host, connect,
                JudgeSomeUse(graph, sandbox, Class::kNetHttp, host, now));
}

bool DeniesRequestsTo(const Graph& graph, const Sandbox& sandbox, const HostScope& host) {
  const HttpScope all{.host = host};
  return std::ranges::any_of(DeniedRequestsNear(graph, sandbox, all),
                             [&](const Scope& denied) { return Overlap(denied, all); });
}

Verdict JudgeRequest(const Graph& graph, const Sandbox& sandbox, const HttpScope& request,
                     BootTime now) {
  const Verdict connect = Judge(graph, sandbox, Class::kNetConnect, request.host, false, now);
  if (connect.allowed()) {
    const ScopeSet left{Everything(Class::kNetHttp).allow,
                        DeniedRequestsNear(graph, sandbox, request)};
    if (Contains(left, request) || SecretsFor(graph, sandbox, request.host, now).empty())
      return connect;
    return {.cls = Class::kNetHttp,
            .reason = CF_OUT_OF_POLICY,
            .capability = connect.capability,
            .policy = CF_OUT_OF_POLICY};
  }
  Verdict http = Judge(graph, sandbox, Class::kNetHttp, request, false, now);
  // With no capability of either class, it is the request that was denied.
  if (connect.reason == CF_NO_CAPABILITY && http.reason == CF_NO_CAPABILITY) return http;
  return Better(graph, sandbox, request.host, connect, http);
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
