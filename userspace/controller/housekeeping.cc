#include "controller/housekeeping.h"

#include <spdlog/spdlog.h>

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

void Housekeeping::Tick() {
  Controller& c = controller_;
  c.committer.CatchUp();
  c.sandboxes.DestroyEnded();
  c.cleanup.KillDestroyedIfDue();
  c.reporter.ReportLaunches();
  c.denials.ReportCounts(false);
  c.reporter.Flush();
  c.idempotency.DropExpired();
  MentionClockStep();
  c.host_names.ReadHostsFile();
  c.cleanup.ForgetOldestDead();
  c.cleanup.SweepLosses();
  c.cleanup.ForgetEmptySandboxes();
  c.resources.scratch.AwaitRemovals({});
  c.state.mirror.Reclaim();
  c.state.graph.UnloadUnusedEpochs();

  if (BootNow() < next_slow_tick_) return;
  next_slow_tick_ = BootNow() + kSecond;
  RestoreFiles();
  drift_ = c.state.mirror.maps().Recount(&drift_);
  c.kernel.UnpauseAllowed();
  c.kernel.DropEndedLaunches();
  c.secrets.RemoveEnded();
}

bool Housekeeping::MoveDenials() {
  controller_.committer.CatchUp();
  controller_.reporter.ReportLaunches();
  return controller_.denials.Move();
}

void Housekeeping::Stop() {
  controller_.committer.CatchUp();
  controller_.sandboxes.DestroyEnded();
  controller_.denials.ReportEverything();
  RestoreFiles();
  controller_.state.mirror.maps().host->daemon_pid = 0;
}

void Housekeeping::RestoreFiles() {
  StoreQueue& writes = controller_.writes;
  Warn(writes.RestoreFiles().and_then([&] { return writes.Flush(); }));
  Warn(controller_.kernel.RestorePins());
  if (!controller_.state.graph.secrets().empty()) Warn(controller_.state.secrets_key.KeepFile());
}

void Housekeeping::Warn(const Result<>& outcome) {
  if (!outcome && std::exchange(last_warning_, outcome.error().detail) != last_warning_) {
    spdlog::warn("{}", last_warning_);
  }
}

}  // namespace capfence
