#include "controller/cleanup.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace capfence {

void Cleanup::Recover() {
  const Graph& graph = state_.graph;
  for (const auto& [id, sandbox] : graph.sandboxes()) {
    if (sandbox.destroyed()) destroyed_.insert(id);
  }
  resources_.networks.RemoveUnless([&](SandboxId id) { return graph.LiveSandbox(id) != nullptr; });
  resources_.authorities.Recover(graph);
  kernel_.DropStaleHandovers();
  resources_.cgroups.RemoveUnless([&](SandboxId id) { return graph.sandboxes().contains(id); });
}

void Cleanup::AfterDestroy(const Change& destroy) {
  bool awaited = false;
  RecentDenials& recent = denials_.recent();
  for (const Sandbox& sandbox : destroy.sandboxes) {
    resources_.processes.Unwatch(sandbox.id);
    destroyed_.insert(sandbox.id);
    recent.NoteDestroyed(state_.graph, sandbox);
    if (sandbox.network != 0) resources_.networks.Remove(sandbox.id);
    resources_.authorities.Remove(sandbox.id);
    RemoveScratch(sandbox);
    awaited = awaited || (sandbox.parent == 0 && !sandbox.scratch.empty());
  }
  next_kill_ = 0;
  if (awaited) resources_.scratch.AwaitRemovals(std::chrono::milliseconds(20));
}

void Cleanup::KillDestroyed() {
  const auto has_tasks = [&](SandboxId id) {
    return AtomicLoad(state_.mirror.EntryOf(id).tasks) > 0;
  };
  if (std::ranges::any_of(destroyed_, has_tasks)) kernel_.KillTasks(destroyed_);
}

void Cleanup::KillDestroyedIfDue() {
  if (BootNow() < next_kill_) return;
  next_kill_ = BootNow() + kSecond;
  KillDestroyed();
}

void Cleanup::SweepLosses() {
  const Graph& graph = state_.graph;
  unswept_.merge(kernel_.TakeDetachedTerminals());
  const bool holds_lease = graph.lease() > BootNow();
  if (std::exchange(held_lease_, holds_lease) && !holds_lease) {
    for (const auto& [id, capability] : graph.capabilities()) {
      if (capability.leased()) unswept_.insert(capability.holder);
    }
  }
  std::erase_if(unswept_, [&](SandboxId id) {
    return graph.LiveSandbox(id) == nullptr || !state_.MayHaveTasks(id);
  });
  if (!unswept_.empty()) kernel_.Sweep(std::exchange(unswept_, {}), 0);
}

// A child's goes with its parent's, after which that path is anyone's to make.
void Cleanup::RemoveScratch(const Sandbox& sandbox) {
  if (sandbox.parent == 0 || state_.graph.LiveSandbox(sandbox.parent) != nullptr) {
    resources_.scratch.Remove(sandbox.scratch, sandbox.owner);
  }
}

void Cleanup::ForgetOldestDead() {
  unswept_.merge(state_.graph.NoteExpiries(BootNow()));
  Forget({}, state_.graph.ForgetOldestDead());
}

// A sandbox is kept until its last record is in the log, because records need its name.
std::vector<SandboxId> Cleanup::EmptyAndReported() {
  std::vector<SandboxId> empty;
  for (const SandboxId id : destroyed_) {
    if (AtomicLoad(state_.mirror.EntryOf(id).tasks) == 0) empty.push_back(id);
  }
  if (empty.empty()) return {};
  reporter_.ReportLaunches();
  const bool caught_up = denials_.CatchUp();
  std::erase_if(empty, [&](SandboxId id) {
    const bool has_recorded = AtomicLoad(state_.mirror.EntryOf(id).rates.queued_until) != 0;
    return (has_recorded && !caught_up) || !denials_.ReportGap(id);
  });
  return empty;
}

void Cleanup::ForgetEmptySandboxes() {
  Graph& graph = state_.graph;
  std::vector<SandboxId> empty = EmptyAndReported();
  const auto may_own_objects = [&](SandboxId id) {
    cf_account& account = state_.mirror.AccountOf(id);
    return AtomicLoad(account.objects) > 0 || (account.flags & CF_TRACKED) == 0;
  };
  if (std::ranges::any_of(empty, may_own_objects)) kernel_.RemoveOrphanedIpc();

  std::vector<CapabilityId> dead;
  std::vector<SandboxId> forgotten;
  // Children first. A parent stays for as long as they do, so that they count towards its family.
  std::ranges::reverse(empty);
  for (const SandboxId id : empty) {
    if (graph.HasKnownChildren(id)) continue;
    forgotten.push_back(id);
    RemoveScratch(graph.sandboxes().at(id));
    if (graph.sandboxes().at(id).resources.any()) resources_.cgroups.Remove(id);
    denials_.recent().NoteForgotten(graph, id);
    host_names_.Forget(id);
    std::ranges::copy(graph.ForgetSandbox(id), std::back_inserter(dead));
    destroyed_.erase(id);
  }
  Forget(forgotten, dead);
}

void Cleanup::Forget(const std::vector<SandboxId>& sandboxes,
                     const std::vector<CapabilityId>& dead) {
  if (sandboxes.empty() && dead.empty()) return;
  state_.mirror.Forget(sandboxes, dead);
  std::ranges::copy(sandboxes, std::back_inserter(stored_sandboxes_));
  std::ranges::copy(dead, std::back_inserter(stored_capabilities_));
  if (const auto removed = state_.store.Forget(stored_sandboxes_, stored_capabilities_); !removed) {
    spdlog::warn("{}", removed.error().detail);
    return;
  }
  stored_sandboxes_.clear();
  stored_capabilities_.clear();
}

}  // namespace capfence
