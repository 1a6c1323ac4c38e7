#include "controller/denials/advice.h"

#include <algorithm>

#include "graph/effective_policy.h"
#include "graph/verdict.h"
#include "policy/scope.h"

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

  Remedy RemedyFor(const RecentDenial& denial) const {
    using enum Remedy::Kind;
    if (denial.reason == CF_SYSCALL_NOT_ALLOWED)
      return {CanAllow(denial.object) ? kAllowSyscall : kNone};
    if (denial.reason == CF_LIMIT) return {.kind = kAwaitRoom, .retry = live_};
    if (!denial.address.empty()) return {kAllowAddress};
    const std::optional<Grant> grant = GrantFor(denial.cls, denial.object);
    const bool by_name = denial.reason == CF_ISOLATION && denial.object.starts_with("/dev/");
    if (!grant || (denial.reason == CF_ISOLATION && !by_name)) return {kNone};
    const Verdict verdict = Judge(graph_, sandbox_, grant->cls, grant->scope, by_name, now_);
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
    remedy.left_out = IsLeftOut(*grant);
    return remedy;
  }

 private:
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

Remedy Advise(const Graph& graph, const Principal& caller, const Sandbox& denied,
              const RecentDenial& denial, BootTime now) {
  return Adviser(graph, caller, denied, now).RemedyFor(denial);
}

}  // namespace capfence
