#include "controller/denials/advice.h"

#include <algorithm>

#include "graph/effective_policy.h"
#include "graph/verdict.h"
#include "kernel/addresses.h"
#include "policy/destination.h"
#include "policy/scope_text.h"

namespace capfence {
namespace {

class Adviser {
 public:
  Adviser(const Graph& graph, const Principal& caller, const Sandbox& denied, BootTime now)
      : graph_(graph), caller_(caller), now_(now) {
    const Sandbox* known = graph.LiveSandbox(denied.id);
    live_ = known != nullptr;
    // For one that has ended, the question is what a new one would need.
    sandbox_ = live_ ? *known
                     : Sandbox{.name = denied.name,
                               .group = denied.group,
                               .epoch = graph.epochs().Latest().number,
                               .parent = denied.parent};
  }

  Remedy RemedyFor(const RecentDenial& denial, const HostNames& names) const {
    using enum Remedy::Kind;
    if (denial.reason == CF_SYSCALL_NOT_ALLOWED)
      return {CanAllow(denial.object) ? kAllowSyscall : kNone};
    if (denial.reason == CF_LIMIT) return {.kind = kAwaitRoom, .retry = live_};
    if (!denial.address.empty()) return {kAllowAddress};
    std::optional<Grant> grant = GrantFor(denial.cls, denial.object);
    if (!grant && denial.cls == NameOf(Class::kNetHttp)) grant = RuleThatEnded(denial);
    const std::string listed_as =
        grant && denial.reason == CF_NO_CAPABILITY ? UseListedName(*grant, names) : "";
    if (const auto* secret = grant ? std::get_if<SecretScope>(&grant->scope) : nullptr;
        secret != nullptr && !graph_.FindSecret(secret->name)) {
      return {kAddSecret};
    }
    const bool by_name = denial.reason == CF_ISOLATION && denial.object.starts_with("/dev/");
    if (!grant || (denial.reason == CF_ISOLATION && !by_name)) return {kNone};
    const Verdict verdict = JudgeAgain(*grant, by_name);
    if (verdict.allowed()) {
      if (!HasChangedSince(denial, verdict)) return {kCopyInstead};
      return {.kind = kAlreadyMended, .retry = true};
    }
    if (verdict.policy == CF_SUSPENDED) return Resume();
    if (verdict.policy == CF_STALE_EPOCH) return {kRebind, Approver::kOperator};
    if (verdict.reason == CF_LEASE_LAPSED && verdict.policy == CF_ALLOWED)
      return {.kind = kAwaitLease, .retry = true};
    if (!verdict.grantable) return {kChangePolicy};
    Remedy remedy = Granting(*grant, verdict);
    remedy.by_name = by_name;
    remedy.listed_as = listed_as;
    remedy.left_out = IsLeftOut(*grant);
    return remedy;
  }

 private:
  // The denial has only a host if the connection itself was refused.
  std::optional<Grant> RuleThatEnded(const RecentDenial& denial) const {
    const auto capability = graph_.FindCapability(denial.capability);
    const Result<HostScope> host = ParseHost(denial.object);
    if (!capability || !host) return std::nullopt;
    const ScopeSet rules = Intersect((*capability)->scopes, {{HttpScope{.host = *host}}});
    if (rules.allow.empty() || !rules.exclude.empty()) return std::nullopt;
    return Grant{Class::kNetHttp, rules.allow.front()};
  }

  // A name is granted more narrowly than its address, and is what the program most likely asked
  // for. On loopback it more likely asked for localhost.
  std::string UseListedName(Grant& grant, const HostNames& names) const {
    const auto* address = std::get_if<NetScope>(&grant.scope);
    if (address == nullptr || grant.cls != Class::kNetConnect) return "";
    const cf_endpoint endpoint = EndpointOf(*address);
    const HostScope host{names.ListedName(*address), false, address->first_port,
                         address->last_port};
    if (host.name.empty() || cf_is_local(&endpoint) || JudgeAgain(grant, false).allowed() ||
        !MayLeadTo(graph_.epochs().CeilingOf(sandbox_.epoch, sandbox_.group)[grant.cls].scopes,
                   *address, {}) ||
        JudgeAgain({grant.cls, host}, false).policy == CF_OUT_OF_POLICY) {
      return "";
    }
    grant.scope = host;
    return host.name;
  }

  // net:connect to its host allows a request too, and a deny there stops it.
  Verdict JudgeAgain(const Grant& grant, bool by_name) const {
    const Verdict own = Judge(graph_, sandbox_, grant.cls, grant.scope, by_name, now_);
    const HostScope* host = HostOf(grant.scope);
    if (host == nullptr || grant.cls == Class::kNetConnect) return own;
    const Verdict either = JudgeRequest(graph_, sandbox_, std::get<HttpScope>(grant.scope), now_);
    return either.allowed() || either.cls == grant.cls ? either : own;
  }

  // If clone or unshare is on the list already, it was refused for a flag that no policy allows.
  bool CanAllow(const std::string& call) const {
    return CheckAllowable(call) && !(TakesNamespaceFlags(call) &&
                                     graph_.epochs().SyscallsOf(sandbox_.epoch).contains(call));
  }

  bool IsLeftOut(const Grant& grant) const {
    return std::ranges::any_of(graph_.HeldBy(sandbox_.id), [&](const Capability* held) {
      return held->cls == grant.cls && !held->revoked() && !Contains(held->scopes, grant.scope) &&
             Contains(MakeScopeSet(held->cls, held->scopes.allow, {}), grant.scope);
    });
  }

  bool HasChangedSince(const RecentDenial& denial, const Verdict& verdict) const {
    const auto capability = graph_.FindCapability(verdict.capability);
    return (capability && (*capability)->created_at > denial.fence) ||
           sandbox_.epoch != denial.epoch || denial.reason == CF_SUSPENDED ||
           denial.reason == CF_LEASE_LAPSED || denial.reason == CF_PREREQUISITE_MISSING;
  }

  // The one that was suspended by name may be above it.
  Remedy Resume() const {
    Remedy remedy{Remedy::Kind::kResume, Approver::kOperator};
    for (const Sandbox* at = &sandbox_; at != nullptr; at = graph_.ParentOf(*at)) {
      if (at->suspended_by_name) remedy.to_resume.insert(remedy.to_resume.begin(), at->name);
    }
    return remedy;
  }

  // Prerequisites come first, since nothing can be granted before them.
  std::vector<Grant> Needed(const Grant& grant, const Verdict& verdict) const {
    std::vector<Grant> needed;
    const EffectivePolicy effective = EffectivePolicyOf(graph_, sandbox_);
    const ClassSet missing = effective.MissingPrerequisites(grant.cls, now_);
    for (const Class cls : kAllClasses) {
      const std::vector<Scope>& allowed = (*effective.ceiling)[cls].scopes.allow;
      if (missing[IndexOf(cls)] && !allowed.empty()) needed.push_back({cls, allowed.front()});
    }
    std::ranges::sort(needed, {}, [&](const Grant& one) {
      return std::pair((*effective.ceiling)[one.cls].prerequisites.count(), one.cls);
    });
    if (verdict.reason != CF_PREREQUISITE_MISSING) needed.push_back(grant);
    if (grant.cls == Class::kFsExec &&
        !Judge(graph_, sandbox_, Class::kFsRead, grant.scope, false, now_).allowed()) {
      needed.push_back({Class::kFsRead, grant.scope});
    }
    return needed;
  }

  // 0 unless its parent could give it, and the caller may know what that holds.
  CapabilityId SourceInParent(const Grant& grant) const {
    const Sandbox* parent = graph_.ParentOf(sandbox_);
    if (parent == nullptr ||
        !Authorize(caller_, Action::kSee, ActionTarget::Of(graph_, parent->id)))
      return 0;
    for (const Capability* held : graph_.HeldBy(parent->id)) {
      if (held->cls == grant.cls && !held->revoked() && !held->expired(now_) && held->delegable &&
          Contains(held->scopes, grant.scope)) {
        return held->id;
      }
    }
    return 0;
  }

  Remedy Granting(const Grant& grant, const Verdict& verdict) const {
    Remedy remedy{live_ ? Remedy::Kind::kGrant : Remedy::Kind::kGrantToNewSandbox};
    for (const Grant& one : Needed(grant, verdict))
      remedy.grants.push_back({one, SourceInParent(one)});
    if (!live_) return remedy;
    const bool parent_can = std::ranges::count(remedy.grants, 0, &NeededGrant::source) == 0;
    remedy.approver = parent_can ? Approver::kParent : Approver::kOperator;
    const Sandbox* parent = graph_.ParentOf(sandbox_);
    remedy.remint = parent_can && parent != nullptr && parent->epoch != sandbox_.epoch;
    return remedy;
  }

  const Graph& graph_;
  const Principal& caller_;
  BootTime now_;
  bool live_ = false;
  Sandbox sandbox_;
};

}  // namespace

Remedy Advise(const Graph& graph, const HostNames& names, const Principal& caller,
              const Sandbox& denied, const RecentDenial& denial, uint64_t proxy_port,
              BootTime now) {
  // While the broker listens, it answers for both of these.
  if (denial.cls == NameOf(Class::kNetConnect) && denial.reason == CF_NO_CAPABILITY &&
      denial.kind == CF_OBJECT_ENDPOINT &&
      (denial.object == fmt::format("127.0.0.1:{}", proxy_port) ||
       (denial.object.ends_with(":53") && !denial.object.starts_with('[')))) {
    return {.kind = Remedy::Kind::kAwaitBroker, .retry = true};
  }
  return Adviser(graph, caller, denied, now).RemedyFor(denial, names);
}

}  // namespace capfence
