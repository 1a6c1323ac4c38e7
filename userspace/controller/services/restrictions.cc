// The part of Controller that lets a revoke, a suspend or a destroy overtake whatever the main
// thread is doing, and that brings the graph, the store and the log up to the kernel afterwards.
// docs/fence.md gives the protocol.
#include <spdlog/spdlog.h>

#include <algorithm>

#include "controller/controller.h"

namespace capfence {
namespace {

using Kind = Restriction::Kind;

// A larger one would keep the mutex from the operator for too long.
constexpr size_t kLargestOfAgent = 256;

Result<Restriction> Aim(const Graph& graph, const InForce& in_force, const UrgentRequest& request,
                        Caller caller) {
  Restriction restriction{request.kind};
  if (request.kind == Kind::kRevoke) {
    CF_ASSIGN(const Capability* capability, FindCapability(graph, caller, request.capability));
    CF_TRY(CheckRevocable(graph, caller, *capability));
    restriction.targets = {capability->id};
    return restriction;
  }
  CF_ASSIGN(const Selected selected, Select(graph, request.selection, caller));
  for (const Sandbox* sandbox : selected) {
    if (!request.selection.group || in_force.sandbox(sandbox->id))
      restriction.targets.push_back(sandbox->id);
  }
  return restriction;
}

}  // namespace

std::optional<UrgentCommit> Controller::CommitUrgent(const UrgentRequest& request) {
  const BootTime start = BootNow();
  const std::lock_guard lock(graph_.mutex());
  const InForce in_force = mirror_.WhatIsInForce();
  const Caller caller = graph_.LiveSandbox(request.caller);
  if ((request.caller != 0 && (caller == nullptr || !in_force.sandbox(caller->id))) ||
      (request.receipt && receipt_keys_.MayHave(request.receipt->key))) {
    return std::nullopt;
  }
  const Result<Restriction> restriction = Aim(graph_, in_force, request, caller);
  if (!restriction) return std::nullopt;
  std::optional<Change> plan =
      PlanAhead(graph_, in_force, *restriction, caller != nullptr ? kLargestOfAgent : SIZE_MAX);
  if (!plan || (plan->revoked.empty() && plan->sandboxes.empty())) return std::nullopt;

  UrgentCommit commit{std::move(*plan)};
  Change& change = commit.change;
  change.fence = mirror_.fence() + 1;
  if (caller != nullptr) change.facts.push_back({"caller", caller->name});
  if (request.receipt) {
    change.idempotency = {request.receipt->key, request.receipt->request, request.render(change),
                          start + Store::kIdempotencyLifetime};
  }
  const auto journal = [&] {
    Checkpoint("reserved");
    const bool kept = journal_.Append({*restriction,
                                       {.fence = change.fence,
                                        .event = change.event,
                                        .facts = change.facts,
                                        .idempotency = change.idempotency},
                                       BootNow() - start});
    Checkpoint("recorded");
    return kept;
  };
  if (!mirror_.CommitAhead(graph_, change, journal)) return std::nullopt;
  Checkpoint("committed");
  if (request.receipt) receipt_keys_.Add(request.receipt->key);
  commit.touched = graph_.Touched(change);
  commit.has_tasks = HaveTasks(commit.touched);
  commit.ended = change.revoked;
  for (const Sandbox& sandbox : change.sandboxes) {
    if (request.kind != Kind::kDestroy) break;
    for (const Capability* held : graph_.HeldBy(sandbox.id)) commit.ended.push_back(held->id);
  }
  return commit;
}

void Controller::Enforce(UrgentCommit& commit) {
  Change& change = commit.change;
  if (!commit.has_tasks) return;
  if (change.event == "destroy") {
    std::set<SandboxId> doomed;
    for (const Sandbox& sandbox : change.sandboxes) doomed.insert(sandbox.id);
    Kill(doomed);
  }
  change.paused = sweeper_.Sweep({commit.touched.begin(), commit.touched.end()}, change.fence);
}

bool Controller::HaveTasks(const std::vector<SandboxId>& sandboxes) const {
  return std::ranges::any_of(sandboxes, [&](SandboxId id) {
    return Observe(mirror_.EntryOf(id).tasks) > 0 || graph_.HasKnownChildren(id);
  });
}

void Controller::CatchUp(std::string_view receipt_key) {
  std::unique_lock lock(graph_.mutex());
  receipt_keys_.SetCurrent(receipt_key);
  std::vector<Journal::Entry> entries = journal_.Take();
  lock.unlock();
  for (Journal::Entry& entry : entries) Absorb(entry);
  ReportPauses();
}

// It is planned again, since a commit that it overtook may have added to what it reaches.
Change Controller::Replan(Journal::Entry& entry) const {
  Change change = PlanRestriction(graph_, entry.restriction);
  change.fence = entry.change.fence;
  // PlanAhead leaves these empty, since they can be long.
  for (const Fact& fact : change.facts) {
    if (fact.name == "scopes" || fact.name == "except")
      std::ranges::replace_if(
          entry.change.facts, [&](const Fact& kept) { return kept.name == fact.name; }, fact);
  }
  change.facts = std::move(entry.change.facts);
  change.idempotency = std::move(entry.change.idempotency);
  for (Sandbox& sandbox : change.sandboxes) {
    if (sandbox.destroyed()) sandbox.destroyed_at = change.fence;
  }
  return change;
}

Change Controller::Absorb(Journal::Entry& entry) {
  recording_ = entry.change.fence;
  Change change = Replan(entry);
  ReportLaunches();
  feed_.Move(change.fence - 1);
  StoreSoon([this, change] { return store_.RecordUrgent(change); });
  graph_.Apply(change);
  reporter_.ReportCommit(change, entry.nanoseconds);
  Checkpoint("reported");
  StoreSoon([this, end = entry.end]() -> Result<> {
    journal_.Release(end);
    return {};
  });
  if (change.event == "destroy") CleanUpAfter(change);
  recording_ = 0;
  return change;
}

// What is staged counts for nothing until this has found no restriction ahead of it.
void Controller::PutInForce(Change& change, const std::vector<SandboxId>& touched) {
  Fence fence = change.fence;
  while (true) {
    std::unique_lock lock(graph_.mutex());
    std::vector<Journal::Entry> entries = journal_.Take();
    if (entries.empty()) {
      mirror_.Stamp(fence);
      Checkpoint("staged");
      mirror_.Commit(fence);
      break;
    }
    lock.unlock();
    if (fence == change.fence) StoreSoon([this] { return store_.Renumber(Store::kUnnumbered); });
    Checkpoint("renumbered");
    fence = entries.back().change.fence + 1;
    for (Journal::Entry& entry : entries) {
      const Change restriction = Absorb(entry);
      std::vector<SandboxId> both = graph_.Touched(restriction);
      std::erase_if(both, [&](SandboxId id) { return !std::ranges::binary_search(touched, id); });
      mirror_.Stage(graph_, restriction, both);
    }
  }
  if (fence == change.fence) return;
  change.facts.push_back({"overtaken_by", fence - change.fence});
  graph_.Renumber(change, fence);
  StoreSoon([this, fence] { return store_.Renumber(fence); });
}

void Controller::StoreSoon(std::function<Result<>()> write) {
  const bool was_stuck = !unstored_.empty();
  unstored_.push_back(std::move(write));
  if (was_stuck) return;
  if (const Result<> stored = StoreWaiting(); !stored) {
    spdlog::error("{}; what was taken away stays so, and nothing else changes until it is stored",
                  stored.error().detail);
  }
}

Result<> Controller::StoreWaiting() {
  for (; !unstored_.empty(); unstored_.pop_front()) CF_TRY(unstored_.front()());
  return {};
}

}  // namespace capfence
