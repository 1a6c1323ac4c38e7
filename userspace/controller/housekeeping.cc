// The part of Controller that clears up. None of it gives access, and only DestroyEnded commits.
#include <spdlog/spdlog.h>

#include <algorithm>

#include "controller/controller.h"
#include "kernel/leftovers.h"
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

void Controller::Warn(const Result<>& outcome) {
  if (!outcome && std::exchange(last_warning_, outcome.error().detail) != last_warning_) {
    spdlog::warn("{}", last_warning_);
  }
}

void Controller::ReportLaunches() {
  for (const Launches::Launched& launch : launches_.TakeExecuted()) ReportLaunch(launch);
}

void Controller::ReportPauses() {
  for (const Sweeper::Notice& notice : sweeper_.TakeNotices()) {
    const Sandbox* sandbox = graph_.LiveSandbox(notice.sandbox);
    if (sandbox == nullptr) continue;
    std::vector<Fact> facts = FactsOf(*sandbox);
    facts.push_back({"pid", static_cast<uint64_t>(notice.pid)});
    if (notice.paused)
      Extend(facts, {{"class", "fs:write"}, {"object", notice.object}, {"reason", notice.reason}});
    reporter_.Report(notice.paused ? "paused" : "unpaused", std::move(facts));
  }
}

bool Controller::MoveDenials() {
  CatchUp();
  ReportLaunches();
  return feed_.Move();
}

void Controller::CatchUpOnDenials(bool counts) {
  ReportLaunches();
  feed_.CatchUp();
  feed_.ReportCounts(counts);
}

void Controller::GuardHostLog() {
  const Result<std::vector<uint32_t>> muted = host_log_->Step();
  if (!muted) return Warn(Failure(muted.error()));
  for (const uint32_t uid : *muted) reporter_.Report("host_log_muted", {{"uid", uid}});
}

void Controller::Stop() {
  CatchUp();
  DestroyEnded();
  CatchUpOnDenials();
  feed_.ReleaseFolds();
  feed_.ReportCounts(true);
  Warn(KeepFiles().and_then([&] { return StoreWaiting(); }));
  Warn(KeepPins());
  mirror_.maps().host->daemon_pid = 0;
}

Result<> Controller::KeepFiles() {
  if (remake_folders_) CF_TRY(remake_folders_());
  if (store_.IsDetached()) {
    CF_TRY(store_.KeepFiles());
    spdlog::warn("files of the state store were removed or replaced; they are written again");
  }
  return store_.KeepFiles();
}

// The hooks refuse to have them removed only while a sandbox has tasks.
Result<> Controller::KeepPins() {
  if (pins_.AreWhole(programs_)) return {};
  if (remake_folders_) CF_TRY(remake_folders_());
  CF_TRY(pins_.PinAgain(programs_));
  CF_ASSIGN(const cf_identify folder, programs_.Describe(pins_.dir()));
  mirror_.maps().host->pin_mount = folder.mount;
  spdlog::warn("pins were removed from {}; they are made again", pins_.dir());
  return {};
}

void Controller::DetachTerminals() {
  losers_.merge(launches_.TakeDetached());
  SweepLosses();
}

void Controller::SweepLosses() {
  const bool holds_lease = graph_.lease() > BootNow();
  if (std::exchange(held_lease_, holds_lease) && !holds_lease) {
    for (const auto& [id, capability] : graph_.capabilities()) {
      if (capability.leased()) losers_.insert(capability.holder);
    }
  }
  std::erase_if(
      losers_, [&](SandboxId id) { return graph_.LiveSandbox(id) == nullptr || !HaveTasks({id}); });
  if (!losers_.empty()) sweeper_.Sweep(std::exchange(losers_, {}));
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
  CatchUp();
  DestroyEnded();
  // A fork that had passed its hook before the commit can finish after the first round.
  if (BootNow() >= next_kill_) KillDoomed();
  ReportLaunches();
  feed_.ReportCounts(false);
  reporter_.Flush();
  DropExpiredIdempotencyRecords();
  MentionClockStep();
  ForgetDeadCapabilities();
  DetachTerminals();
  ForgetEmptySandboxes();
  scratch_.AwaitRemovals({});
  mirror_.Reclaim();
  graph_.UnloadUnusedEpochs();
  if (BootNow() >= next_slow_tidy_) TidySlowly();
}

void Controller::TidySlowly() {
  next_slow_tidy_ = BootNow() + 1'000'000'000;
  Warn(KeepFiles().and_then([&] { return StoreWaiting(); }));
  Warn(KeepPins());
  drift_ = mirror_.maps().Recount(&drift_);
  sweeper_.Review();
  GuardHostLog();
  launches_.Tidy([&](SandboxId id) { return graph_.sandboxes().contains(id); });
  IdempotencyKeys::Hashes expired;
  const std::lock_guard lock(graph_.mutex());
  expired = receipt_keys_.Age(BootNow());
}

void Controller::DropExpiredIdempotencyRecords() {
  constexpr BootTime kMinute = BootTime{60} * 1'000'000'000;
  const BootTime now = BootNow();
  if (now < next_receipt_sweep_) return;
  next_receipt_sweep_ = now + kMinute;
  if (const auto dropped = store_.DropExpiredIdempotencyRecords(now); !dropped) {
    spdlog::warn("{}", dropped.error().detail);
  }
}

void Controller::KillDoomed() {
  constexpr BootTime kSecond = 1'000'000'000;
  next_kill_ = BootNow() + kSecond;
  const auto has_tasks = [&](SandboxId id) { return Observe(mirror_.EntryOf(id).tasks) > 0; };
  if (std::ranges::none_of(doomed_, has_tasks)) return;
  Kill(doomed_);
}

void Controller::Kill(const std::set<SandboxId>& doomed) const {
  const auto killed = KillTasks(programs_.LinkFd("cf_list_tasks"),
                                [&](SandboxId id) { return doomed.contains(id); });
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
  losers_.merge(graph_.NoteExpiries(BootNow()));
  Forget({}, graph_.ForgetOldestDead());
}

// A sandbox is kept until its last record is in the log, because records need its name.
void Controller::ForgetEmptySandboxes() {
  std::vector<SandboxId> empty;
  for (const SandboxId id : doomed_) {
    if (Observe(mirror_.EntryOf(id).tasks) == 0) empty.push_back(id);
  }
  if (empty.empty()) return;
  ReportLaunches();
  const bool caught_up = feed_.CatchUp();
  std::erase_if(empty, [&](SandboxId id) {
    const bool has_recorded = Observe(mirror_.EntryOf(id).pace.queued_until) != 0;
    return (has_recorded && !caught_up) || !feed_.ReportGap(id);
  });
  const auto may_own_objects = [&](SandboxId id) {
    cf_account& account = mirror_.AccountOf(id);
    return Observe(account.objects) > 0 || (account.flags & CF_TRACKED) == 0;
  };
  if (std::ranges::any_of(empty, may_own_objects)) RemoveOrphanedIpc(programs_);

  std::vector<CapabilityId> dead;
  std::vector<SandboxId> forgotten;
  // Children first. A parent stays for as long as they do, so that they count towards its family.
  std::ranges::reverse(empty);
  for (const SandboxId id : empty) {
    if (graph_.HasKnownChildren(id)) continue;
    forgotten.push_back(id);
    RemoveScratch(graph_.sandboxes().at(id));
    if (graph_.sandboxes().at(id).resources.any()) cgroups_.Remove(id);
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
