#include "controller/services/capabilities.h"

#include "controller/host/same_files.h"
#include "graph/sandboxes.h"

namespace capfence {

Result<Change> CapabilityService::Mint(const Requester& by, std::string_view holder, Class cls,
                                       const std::vector<std::string>& scopes, Terms terms) {
  CF_TRY(Authorize(by.actor, Action::kOwn, ActionTarget::Any()));
  cleanup_.ForgetOldestDead();
  terms.resolve = LinkFollowerFor(by.actor);
  CF_ASSIGN(const Sandbox* sandbox, FindSandbox(state_.graph, by.actor, holder));
  CF_ASSIGN(Change change,
            PlanMint(state_.graph, by.actor, *sandbox, cls, scopes, terms, BootNow()));
  return committer_.Commit(std::move(change), by.idempotency);
}

Result<Change> CapabilityService::Grant(const Requester& by, std::string_view holder,
                                        GrantSet grants, const Trees& trees) {
  const Graph& graph = state_.graph;
  cleanup_.ForgetOldestDead();
  CF_ASSIGN(const Selected selected, Select(graph, by.actor, {{std::string(holder)}}));
  grants.giver = graph.LiveSandbox(by.actor.sandbox());
  grants.terms.resolve = ExceptIn(grants.exact_paths, LinkFollowerFor(by.actor));
  CF_TRY(ProtectTrees(by.actor, trees, grants));
  CF_ASSIGN(Change plan, PlanGrant(graph, by.actor, *selected.front(), grants, BootNow()));
  return CommitGrant(by, grants.giver, std::move(plan));
}

Result<Change> CapabilityService::CommitGrant(const Requester& by, const Sandbox* giver,
                                              Change plan) {
  if (giver != nullptr) {
    for (const Capability& given : plan.minted)
      CF_TRY(CheckSameFiles(state_, kernel_, *giver, state_.graph.HolderOf(given), given.scopes));
  }
  return committer_.Commit(std::move(plan), by.idempotency);
}

// An agent gets the same refusal whether or not the receiver exists.
Result<const Sandbox*> CapabilityService::FindReceiver(const Principal& actor, Action action,
                                                       std::string_view name) const {
  Result<const Sandbox*> found = FindSandbox(state_.graph, actor, name);
  CF_TRY(Authorize(actor, action, ActionTarget::Of(state_.graph, found ? (*found)->id : 0)));
  return found;
}

Result<Change> CapabilityService::Delegate(const Requester& by, std::string_view token,
                                           std::string_view receiver, Delegation request) {
  const Graph& graph = state_.graph;
  cleanup_.ForgetOldestDead();
  if (by.actor.is_agent()) cleanup_.ForgetEmptySandboxes();
  request.terms.resolve = LinkFollowerFor(by.actor);
  const Sandbox* named = FindSandbox(graph, by.actor, receiver).value_or(nullptr);
  const Result<AuthenticToken> authentic = AuthenticateToken(graph, state_.keys, by.actor, token);
  Result<Change> change = authentic.and_then([&](const AuthenticToken& parent) -> Result<Change> {
    CF_ASSIGN(const Sandbox* to, FindReceiver(by.actor, Action::kDelegateTo, receiver));
    CF_ASSIGN(Change plan, PlanDelegate(graph, by.actor, parent, *to, request, BootNow()));
    const Sandbox& from = graph.HolderOf(*parent.capability);
    CF_TRY(CheckSameFiles(state_, kernel_, from, *to, plan.minted.front().scopes));
    if (by.actor.is_agent()) CF_TRY(CheckFamilyRoom(graph, from, plan.minted));
    return committer_.Commit(std::move(plan), by.idempotency);
  });
  if (!change) ReportRefusal(by.actor, change.error(), named, authentic ? &*authentic : nullptr);
  return change;
}

Result<CapabilityService::Reminted> CapabilityService::Remint(const Principal& actor,
                                                              std::string_view token,
                                                              std::string_view receiver) {
  CF_ASSIGN(const AuthenticToken old, AuthenticateToken(state_.graph, state_.keys, actor, token));
  CF_ASSIGN(const Sandbox* sandbox, FindReceiver(actor, Action::kRemintFor, receiver));
  CF_TRY(CheckRemintable(state_.graph, old, *sandbox, BootNow()));
  std::vector<Fact> facts = FactsOf(*sandbox);
  Extend(facts,
         {{"capability", FormatCapabilityId(old.capability->id)}, {"token_epoch", old.epoch}});
  reporter_.Report(actor, "remint", std::move(facts));
  return Reminted{old.capability, sandbox};
}

// It leaves out the error's detail. That can quote the request, which may have a token in it.
void CapabilityService::ReportRefusal(const Principal& actor, const Error& error,
                                      const Sandbox* receiver, const AuthenticToken* token) {
  std::vector<Fact> facts = {{"code", std::string(TraitsOf(error.code).name)}};
  if (receiver != nullptr) Extend(facts, FactsOf(*receiver));
  if (token != nullptr) {
    Extend(facts, {{"capability", FormatCapabilityId(token->capability->id)},
                   {"class", std::string(NameOf(token->capability->cls))},
                   {"token_epoch", token->epoch}});
  }
  Extend(facts, error.facts);
  reporter_.Report(actor, "delegation_refused", std::move(facts));
}

}  // namespace capfence
