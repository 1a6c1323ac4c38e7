#include "controller/services/restrictions.h"

#include <algorithm>

namespace capfence {

std::vector<CapabilityId> EndedBy(const Graph& graph, const Change& restriction) {
  std::vector<CapabilityId> ended = restriction.revoked;
  if (restriction.kind != ChangeKind::kDestroy) return ended;
  for (const Sandbox& sandbox : restriction.sandboxes) {
    for (const Capability* held : graph.HeldBy(sandbox.id)) ended.push_back(held->id);
  }
  return ended;
}

Result<Change> RestrictionService::Commit(const Requester& by, const RestrictionRequest& request) {
  CF_ASSIGN(const Restriction restriction, Resolve(state_.graph, by.actor, request));
  CF_ASSIGN(Change change,
            committer_.Commit(PlanRestriction(state_.graph, restriction), by.idempotency));
  if (change.kind == ChangeKind::kDestroy) cleanup_.KillDestroyed();
  return change;
}

std::optional<UrgentCommit> RestrictionService::CommitAhead(const Requester& by,
                                                            const RestrictionRequest& request) {
  constexpr size_t kLargestOfAgent = 256;  // More would keep the mutex from the operator too long.
  const Graph& graph = state_.graph;
  const BootTime start = BootNow();
  const std::lock_guard lock(graph.mutex());
  const InForce in_force = state_.mirror.WhatIsInForce();
  const SandboxId caller = by.actor.sandbox();
  if (by.actor.is_agent() && (graph.LiveSandbox(caller) == nullptr || !in_force.sandbox(caller))) {
    return std::nullopt;
  }
  if (by.idempotency && idempotency_.MayHave(by.idempotency->key)) return std::nullopt;
  Result<Restriction> restriction = Resolve(graph, by.actor, request);
  if (!restriction) return std::nullopt;
  if (request.selection.group) std::erase_if(restriction->targets, std::not_fn(in_force.sandbox));
  std::optional<Change> plan =
      PlanAhead(graph, in_force, *restriction,
                May(by.actor, Action::kAdminister) ? SIZE_MAX : kLargestOfAgent);
  if (!plan || (plan->revoked.empty() && plan->sandboxes.empty())) return std::nullopt;

  Change& change = *plan;
  change.fence = state_.mirror.fence() + 1;
  by.actor.AddTo(change.facts);
  if (by.idempotency) change.idempotency = by.idempotency->RecordOf(by.idempotency->render(change));
  const auto journal = [&] {
    Checkpoint("reserved");
    const bool kept = state_.journal.Append(
        {*restriction, change.fence, change.facts, change.idempotency, BootNow() - start});
    Checkpoint("recorded");
    return kept;
  };
  if (!state_.mirror.CommitAhead(graph, change, journal)) return std::nullopt;
  Checkpoint("committed");
  if (by.idempotency) idempotency_.NoteKey(by.idempotency->key);
  UrgentCommit commit{std::move(change)};
  commit.ended = EndedBy(graph, commit.change);
  commit.touched = graph.Touched(commit.change);
  commit.has_tasks =
      std::ranges::any_of(commit.touched, std::bind_front(&State::MayHaveTasks, &state_));
  return commit;
}

void RestrictionService::Enforce(UrgentCommit& commit) {
  Change& change = commit.change;
  if (change.kind == ChangeKind::kDestroy) {
    std::set<SandboxId> destroyed;
    for (const Sandbox& sandbox : change.sandboxes) destroyed.insert(sandbox.id);
    kernel_.KillTasks(destroyed);
  }
  change.paused = kernel_.Sweep({commit.touched.begin(), commit.touched.end()}, change.fence);
}

}  // namespace capfence
