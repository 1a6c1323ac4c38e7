#include "graph/delegation.h"

#include <algorithm>
#include "graph/users.h"

namespace capfence {
namespace {

// A revoke marks a whole subtree and expiry is inherited, so there is no need to check ancestors.
Result<> CheckAlive(const Graph& graph, const Capability& capability, BootTime now) {
  const auto id = [&] { return FormatCapabilityId(capability.id); };
  if (capability.revoked()) {
    return Fail(Code::kRevoked, "{} was revoked at fence {}", id(), capability.revoked_at);
  }
  if (capability.expired(now)) {
    return Fail(Code::kExpired, "{} expired at {}", id(), FormatTime(capability.expires));
  }
  const Sandbox& holder = graph.HolderOf(capability);
  if (holder.suspended) {
    return Fail(Code::kSuspended, "sandbox {}, which holds {}, is suspended", holder.name, id());
  }
  return {};
}

// A token names no group, so under one epoch it has to be good for both ends.
Result<> CheckFreshFor(const Graph& graph, Class cls, const Sandbox& giver,
                       const Sandbox& receiver) {
  CF_TRY(CheckNotStale(graph, cls, receiver.epoch, receiver));
  return CheckNotStale(graph, cls, receiver.epoch, giver);
}

Result<> CheckSameEpoch(const AuthenticToken& token, const Sandbox& receiver) {
  if (token.epoch == receiver.epoch) return {};
  return MakeFailure(
      Code::kEpochMismatch,
      fmt::format("the token is of epoch {} but sandbox {} is bound to epoch {}: re-mint it",
                  token.epoch, receiver.name, receiver.epoch),
      {{"token_epoch", token.epoch}, {"receiver_epoch", receiver.epoch}});
}

// The parent's exceptions come along, so asking for a scope that has one inside is no excess.
Result<ScopeSet> ChildScopes(const Capability& parent, std::vector<Scope> allow,
                             std::vector<Scope> exclude) {
  for (const Scope& scope : allow) {
    if (!Covers({parent.scopes.allow, {}}, {{scope}, exclude}) ||
        IsEmpty({{scope}, parent.scopes.exclude})) {
      return Fail(Code::kScopeExceeds, "{} is more than {} grants", FormatScope(scope),
                  FormatCapabilityId(parent.id));
    }
  }
  if (allow.empty()) allow = parent.scopes.allow;
  for (Scope& exception : Relevant(parent.scopes.exclude, allow)) {
    exclude.push_back(std::move(exception));
  }
  return MakeScopeSet(parent.cls, std::move(allow), std::move(exclude));
}

// A quick test that rules out most capabilities before the set algebra.
bool MayCover(const Capability& capability, const Scope& wanted) {
  return std::ranges::any_of(capability.scopes.allow, std::bind_front(Overlap, std::cref(wanted)));
}

}  // namespace

Result<AuthenticToken> AuthenticateToken(const Graph& graph, const Keyring& keys,
                                         const Principal& actor, std::string_view token_or_id) {
  const auto check_holder = [&](SandboxId holder) {
    return Authorize(actor, Action::kUseTokenOf, ActionTarget::Of(graph, holder));
  };
  if (const auto id = ParseCapabilityId(token_or_id)) {
    const Result<const Capability*> found = graph.FindCapability(*id);
    CF_TRY(check_holder(found ? (*found)->holder : 0));
    CF_ASSIGN(const Capability* capability, found);
    return AuthenticToken{capability, graph.HolderOf(*capability).epoch};
  }
  CF_ASSIGN(const Claims claims, keys.Verify(token_or_id));
  CF_TRY(check_holder(claims.holder));
  const auto capability = graph.FindCapability(claims.capability);
  if (!capability || ClaimsOf(**capability, claims.epoch) != claims ||
      !graph.epochs().all().contains(claims.epoch)) {
    return Fail(Code::kRevoked, "{} has ended, and is no longer known",
                FormatCapabilityId(claims.capability));
  }
  return AuthenticToken{*capability, claims.epoch};
}

Result<> CheckValid(const Graph& graph, const AuthenticToken& token, BootTime now) {
  CF_TRY(CheckAlive(graph, *token.capability, now));
  return CheckNotStale(graph, token.capability->cls, token.epoch,
                       graph.HolderOf(*token.capability));
}

Result<> CheckRemintable(const Graph& graph, const AuthenticToken& token, const Sandbox& receiver,
                         BootTime now) {
  const Capability& capability = *token.capability;
  CF_TRY(CheckAlive(graph, capability, now));
  CF_TRY(CheckFreshFor(graph, capability.cls, graph.HolderOf(capability), receiver));
  return CheckAllowed(receiver, EffectivePolicyOf(graph, receiver), capability.cls,
                      Everything(capability.cls));
}

Result<> CheckDelegable(const Graph& graph, const Capability& capability, BootTime now) {
  CF_TRY(CheckAlive(graph, capability, now));
  if (capability.delegable) return {};
  return Fail(Code::kNotDelegable, "{} may not be passed on", FormatCapabilityId(capability.id));
}

Result<Change> PlanDelegate(const Graph& graph, const Principal& actor, const AuthenticToken& token,
                            const Sandbox& receiver, const Delegation& request, BootTime now) {
  CF_TRY(CheckDelegable(graph, *token.capability, now));
  return PlanReceive(graph, actor, token, graph.HolderOf(*token.capability), receiver, request,
                     now);
}

Result<Change> PlanReceive(const Graph& graph, const Principal& actor, const AuthenticToken& token,
                           const Sandbox& giver, const Sandbox& receiver, const Delegation& request,
                           BootTime now) {
  const Capability& parent = *token.capability;
  CF_TRY(CheckOwnersGroup(graph, actor, receiver));
  if (parent.cls == Class::kSecretUse && giver.owner != receiver.owner)
    return Fail(Code::kScopeExceeds, "a secret is only for the sandboxes of its owner");
  if (!request.remint) CF_TRY(CheckSameEpoch(token, receiver));
  CF_TRY(CheckFreshFor(graph, parent.cls, giver, receiver));
  CF_TRY(CheckAllowed(receiver, EffectivePolicyOf(graph, receiver), parent.cls, parent.scopes));

  CF_TRY(CheckScopeCount(graph.limits(), request.scopes.size() + request.terms.except.size()));
  CF_ASSIGN(auto allow,
            ParseScopes(parent.cls, request.scopes, Use::kAllow, request.terms.resolve));
  CF_ASSIGN(auto exclude, ParseExceptions(parent.cls, request.terms,
                                          allow.empty() ? parent.scopes.allow : allow));
  CF_ASSIGN(ScopeSet scopes, ChildScopes(parent, std::move(allow), std::move(exclude)));

  Change change = graph.NewChange(ChangeKind::kDelegate, actor);
  change.minted.push_back(
      NewCapability(graph, receiver, &parent, parent.cls, std::move(scopes), request.terms, now));
  CF_TRY(CheckGrantable(graph, receiver, change.minted, now));
  change.facts = FactsOf(change.minted.front(), receiver);
  change.facts.push_back({"from", giver.name});
  change.facts.push_back({"token_epoch", token.epoch});
  return change;
}

void SearchBudget::Spend(const ScopeSet& held, const ScopeSet& wanted) {
  constexpr size_t kOverhead = 16;
  const auto size = [](const ScopeSet& set) { return set.allow.size() + set.exclude.size(); };
  spent_ += size(held) * size(wanted) + kOverhead;
}

Result<> SearchBudget::Check() const {
  constexpr size_t kMostPairs = size_t{1} << 19;
  if (spent_ <= kMostPairs) return {};
  return Fail(Code::kLimit,
              "too many of the parent's capabilities might cover these grants: ask for fewer, and "
              "delegate the rest by id");
}

Result<Capability> DeriveFrom(const Graph& graph, const Sandbox& giver, const Sandbox& child,
                              Class cls, const ScopeSet& wanted, const Terms& terms, BootTime now,
                              SearchBudget& budget) {
  // Usable first, then the one that loses least: a grant by name, few exceptions, a late expiry.
  const auto rank = [&](const Capability* held) {
    return std::tuple(
        !held->revoked(), !held->expired(now), held->delegable, !held->leased(),
        held->names_files && std::ranges::count(held->scopes.allow, wanted.allow[0]) > 0,
        ~Relevant(held->scopes.exclude, wanted.allow).size(), held->expires, ~held->created_at);
  };
  const Capability* best = nullptr;
  for (const Capability* held : graph.HeldBy(giver.id)) {
    if (held->cls != cls || !MayCover(*held, wanted.allow[0])) continue;
    budget.Spend(held->scopes, wanted);
    CF_TRY(budget.Check());
    if (ChildScopes(*held, wanted.allow, wanted.exclude) &&
        (best == nullptr || rank(held) > rank(best))) {
      best = held;
    }
  }
  if (best == nullptr) {
    return Fail(Code::kScopeExceeds, "sandbox {} holds no capability that covers {}{}", giver.name,
                FormatGrant({cls, wanted.allow[0]}),
                cls == Class::kNetHttp
                    ? "; a rule comes only from a wider rule, not from net:connect"
                    : "");
  }
  CF_TRY(CheckDelegable(graph, *best, now));
  CF_TRY(CheckSameEpoch({best, giver.epoch}, child));
  CF_ASSIGN(ScopeSet scopes, ChildScopes(*best, wanted.allow, wanted.exclude));
  return NewCapability(graph, child, best, cls, std::move(scopes), terms, now);
}

}  // namespace capfence
