// The part of Controller that clears up. None of it gives access, and only DestroyEnded commits.
#include <spdlog/spdlog.h>

#include <algorithm>

#include "controller/controller.h"
#include "kernel/tasks.h"

namespace capfence {
namespace {

void MentionClockStep() {
  using std::chrono::seconds;
  const auto boot_date = std::chrono::system_clock::now() - std::chrono::nanoseconds(BootNow());
  static auto known = boot_date;
  const auto step = std::chrono::round<seconds>(boot_date - std::exchange(known, boot_date));
  if (abs(step) < seconds(2)) return;
  spdlog::warn("the clock was stepped by {} s; that moves the times that are shown, and no expiry",
               step.count());
}

}  // namespace

void Controller::CatchUpOnDenials() {
  feed_.CatchUp();
  feed_.ReportGaps();
}

// What is left of their tasks is killed at the next Tidy, since that lists the host's.
void Controller::DestroyEnded() {
  Selected ended;
  for (const SandboxId id : lifetimes_.Ended()) ended.push_back(&graph_.sandboxes().at(id));
  if (ended.empty()) return;
  if (const auto destroyed = CommitDestroy(ended, nullptr); !destroyed) {
    spdlog::error("cannot end sandbox {} yet: {}", ended.front()->name, destroyed.error().detail);
  }
}

void Controller::Tidy() {
  DestroyEnded();
  // A fork that had passed its hook before the commit can finish after the first round.
  if (BootNow() >= next_kill_) KillDoomed();
  feed_.ReportGaps();
  reporter_.Flush();
  DropExpiredReceipts();
  MentionClockStep();
  ForgetDeadCapabilities();
  ForgetEmptySandboxes();
  scratch_.AwaitRemovals({});
  mirror_.Reclaim();
}

void Controller::DropExpiredReceipts() {
  constexpr BootTime kMinute = BootTime{60} * 1'000'000'000;
  const BootTime now = BootNow();
  if (now < next_receipt_sweep_) return;
  next_receipt_sweep_ = now + kMinute;
  if (const auto dropped = store_.DropExpiredReceipts(now); !dropped) {
    spdlog::warn("{}", dropped.error().detail);
  }
}

void Controller::KillDoomed() {
  constexpr BootTime kSecond = 1'000'000'000;
  next_kill_ = BootNow() + kSecond;
  const auto has_tasks = [&](SandboxId id) { return Observe(mirror_.EntryOf(id).tasks) > 0; };
  if (std::ranges::none_of(doomed_, has_tasks)) return;
  const auto killed =
      KillTasks(pins_.TasksPath(), [&](SandboxId id) { return doomed_.contains(id); });
  if (!killed) spdlog::error("cannot kill a destroyed sandbox yet: {}", killed.error().detail);
}

// A child's goes with its parent's, after which that path is anyone's to make.
void Controller::RemoveScratch(const Sandbox& sandbox) {
  const Sandbox* parent = graph_.ParentOf(sandbox);
  if (sandbox.parent == 0 || (parent != nullptr && !parent->destroyed())) {
    scratch_.Remove(sandbox.scratch);
  }
}

void Controller::ForgetDeadCapabilities() {
  graph_.NoteExpiries(BootNow());
  Forget({}, graph_.ForgetOldestDead());
}

// A sandbox is kept until its last record is in the log, because records need its name.
void Controller::ForgetEmptySandboxes() {
  std::vector<SandboxId> empty;
  for (const SandboxId id : doomed_) {
    if (Observe(mirror_.EntryOf(id).tasks) == 0) empty.push_back(id);
  }
  if (empty.empty()) return;
  const bool caught_up = feed_.CatchUp();
  std::erase_if(empty, [&](SandboxId id) {
    const bool has_recorded = Observe(mirror_.EntryOf(id).pace.queued_until) != 0;
    return (has_recorded && !caught_up) || !feed_.ReportGap(id);
  });
  std::vector<CapabilityId> dead;
  std::vector<SandboxId> forgotten;
  // Children first. A parent stays for as long as they do, so that they count towards its family.
  std::ranges::reverse(empty);
  for (const SandboxId id : empty) {
    if (graph_.HasKnownChildren(id)) continue;
    forgotten.push_back(id);
    RemoveScratch(graph_.sandboxes().at(id));
    feed_.recent().NoteEnded(id);
    std::ranges::copy(graph_.ForgetSandbox(id), std::back_inserter(dead));
    doomed_.erase(id);
  }
  Forget(forgotten, dead);
}

void Controller::Forget(const std::vector<SandboxId>& sandboxes,
                        const std::vector<CapabilityId>& dead) {
  if (sandboxes.empty() && dead.empty()) return;
  mirror_.Forget(sandboxes, dead);
  std::ranges::copy(sandboxes, std::back_inserter(leftover_sandboxes_));
  std::ranges::copy(dead, std::back_inserter(leftover_capabilities_));
  if (const auto removed = store_.Forget(leftover_sandboxes_, leftover_capabilities_); !removed) {
    spdlog::warn("{}", removed.error().detail);
    return;
  }
  leftover_sandboxes_.clear();
  leftover_capabilities_.clear();
}

}  // namespace capfence
