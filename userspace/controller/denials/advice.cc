#include "controller/denials/advice.h"

#include <algorithm>

#include "files/credentials.h"
#include "files/protected_paths.h"
#include "graph/effective_policy.h"
#include "graph/users.h"
#include "graph/verdict.h"
#include "kernel/addresses.h"
#include "kernel/denials.h"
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
                               .parent = denied.parent,
                               .owner = denied.owner};
    sandbox_.nested = denied.nested;
    if (!live_ && denied.owner != 0) sandbox_.epoch = EpochForUsers(graph).number;
    known_ = graph.KnownSandbox(denied.id);
  }

  Remedy RemedyFor(const RecentDenial& denial, const HostNames& names, uint64_t proxy_port) const {
    using enum Remedy::Kind;
    // bubblewrap reads these before it tries, and --nested grants them.
    if (!sandbox_.nested &&
        (denial.object.starts_with("/proc/sys/kernel/overflow") ||
         (denial.reason == CF_SYSCALL_NOT_ALLOWED && IsForNamespaces(denial.object))))
      return {kAllowNamespaces};
    if (denial.reason == CF_SYSCALL_NOT_ALLOWED)
      return {CanAllow(denial.object) ? kAllowSyscall : kNone};
    if (denial.reason == CF_LIMIT) return {.kind = kAwaitRoom, .retry = live_};
    if (denial.kind == CF_OBJECT_TAP) return {kBindTap};
    if (denial.kind == CF_OBJECT_PACKET && denial.object.starts_with(kForgedSource))
      return {kBindSource};
    if (!denial.address.empty()) return {kAllowAddress};
    if (denial.kind == CF_OBJECT_TASK ||
        (denial.reason == CF_ISOLATION && denial.object.starts_with("/proc/") &&
         denial.cls == NameOf(Class::kFsRead)))
      return {kOtherTasks};
    std::optional<Grant> grant = GrantFor(denial.cls, denial.object);
    if (!grant && denial.cls == NameOf(Class::kNetHttp)) grant = RuleThatEnded(denial);
    if (grant && IsForBroker(denial, *grant, proxy_port))
      return {.kind = kAwaitBroker, .retry = true};
    const std::string listed_as =
        grant && denial.reason == CF_NO_CAPABILITY ? UseListedName(*grant, names) : "";
    if (const auto* secret = grant ? std::get_if<SecretScope>(&grant->scope) : nullptr;
        secret != nullptr && !graph_.FindSecret(secret->name, sandbox_.owner)) {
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
    Remedy remedy = LeastGrant(
        *grant, verdict, known_ != nullptr ? ContextOf(graph_, *known_, *grant) : denial.context);
    remedy.by_name = by_name;
    remedy.listed_as = listed_as;
    return remedy;
  }

 private:
  // While the broker listens, it answers for both of these.
  static bool IsForBroker(const RecentDenial& denial, const Grant& grant, uint64_t proxy_port) {
    const auto* address = std::get_if<NetScope>(&grant.scope);
    if (address == nullptr || grant.cls != Class::kNetConnect ||
        denial.reason != CF_NO_CAPABILITY || denial.kind != CF_OBJECT_ENDPOINT)
      return false;
    const cf_endpoint peer = EndpointOf(*address);
    return cf_is_proxy(&peer, proxy_port) || (peer.port == CF_DNS_PORT && !address->ipv6);
  }

  // The object itself may be what nobody should grant, or have another name at the next try.
  Remedy LeastGrant(Grant grant, const Verdict& verdict, const DenialContext& context) const {
    const bool never_held = verdict.reason == CF_NO_CAPABILITY;
    const auto* place = std::get_if<PathScope>(&grant.scope);
    if (never_held && context.left_out) return {Remedy::Kind::kLeftOut};
    if (never_held && place != nullptr && grant.cls != Class::kUnixConnect &&
        HoldsCredentials(place->path))
      return {Remedy::Kind::kCredentials};
    if (never_held && place != nullptr && grant.cls == Class::kFsWrite && RunsOutside(place->path))
      return {Remedy::Kind::kRunsOutside};
    if (never_held && !context.saved_file.empty()) {
      const PathScope siblings{context.saved_file, true};
      Remedy remedy = Granting({{Class::kFsRead, siblings}, {Class::kFsWrite, siblings}});
      remedy.for_siblings = true;
      return remedy;
    }
    auto* address = std::get_if<NetScope>(&grant.scope);
    const cf_endpoint endpoint = address != nullptr ? EndpointOf(*address) : cf_endpoint{};
    const bool is_random = never_held && address != nullptr && endpoint.port != 0 &&
                           cf_is_random_port(&endpoint) &&
                           (grant.cls == Class::kNetBind || context.own_server);
    if (is_random) {
      address->first_port = CF_FIRST_RANDOM_PORT;
      address->last_port = CF_LAST_RANDOM_PORT;
    }
    Remedy remedy = Granting(Needed(grant, verdict));
    remedy.for_random_ports = is_random;
    remedy.by_private_net = is_random && sandbox_.parent == 0;
    return remedy;
  }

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
  bool IsForNamespaces(const std::string& call) const {
    return TakesNamespaceFlags(call) && graph_.epochs().SyscallsOf(sandbox_.epoch).contains(call);
  }

  bool CanAllow(const std::string& call) const {
    return CheckAllowable(call) && !IsForNamespaces(call);
  }

  bool HasChangedSince(const RecentDenial& denial, const Verdict& verdict) const {
    const auto capability = graph_.FindCapability(verdict.capability);
    return (capability && (*capability)->created_at > denial.fence) ||
           sandbox_.epoch != denial.epoch || denial.reason == CF_SUSPENDED ||
           denial.reason == CF_LEASE_LAPSED || denial.reason == CF_PREREQUISITE_MISSING;
  }

  // The one that was suspended by name may be above it.
  Remedy Resume() const {
    Remedy remedy{Remedy::Kind::kResume, Owner()};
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
          (Contains(held->scopes, grant.scope) || Covers(held->scopes, {{grant.scope}}))) {
        return held->id;
      }
    }
    return 0;
  }

  Approver Owner() const { return sandbox_.owner != 0 ? Approver::kOwner : Approver::kOperator; }

  Remedy Granting(const std::vector<Grant>& grants) const {
    Remedy remedy{live_ ? Remedy::Kind::kGrant : Remedy::Kind::kGrantToNewSandbox};
    for (const Grant& one : grants) remedy.grants.push_back({one, SourceInParent(one)});
    if (!live_) return remedy;
    const bool parent_can = std::ranges::count(remedy.grants, 0, &NeededGrant::source) == 0;
    remedy.approver = parent_can ? Approver::kParent : Owner();
    const Sandbox* parent = graph_.ParentOf(sandbox_);
    remedy.remint = parent_can && parent != nullptr && parent->epoch != sandbox_.epoch;
    return remedy;
  }

  const Graph& graph_;
  const Principal& caller_;
  BootTime now_;
  bool live_ = false;
  const Sandbox* known_ = nullptr;  // Null once it has ended and is forgotten.
  Sandbox sandbox_;
};

}  // namespace

Remedy Advise(const Graph& graph, const HostNames& names, const Principal& caller,
              const Sandbox& denied, const RecentDenial& denial, uint64_t proxy_port,
              BootTime now) {
  return Adviser(graph, caller, denied, now).RemedyFor(denial, names, proxy_port);
}

}  // namespace capfence
