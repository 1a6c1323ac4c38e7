#include "controller/reporter.h"

#include "policy/reason.h"

namespace capfence {
namespace {

// Commits are the last to be given up.
constexpr size_t kMostBytesForOthers = size_t{1} << 20;
constexpr size_t kMostBytes = size_t{32} << 20;

}  // namespace

// A crash can come between a commit and its record. More than one record is missing only if the log
// could not be written either.
void Reporter::Resume(std::vector<Event> last) {
  dropped_ = config_.unlogged;
  fence_ = std::max<Fence>(config_.log.logged_fence, sink_.last_fence());
  for (Event& commit : last) {
    // New maps start at a new fence. With a new log too, nothing is owed.
    if (fence_ >= commit.fence || (fence_ == 0 && last.back().fence != graph_.fence())) continue;
    if (fence_ + 1 < commit.fence) {
      sink_.Add({"commit_gap",
                 commit.fence - 1,
                 BootNow(),
                 {{"first_fence", fence_ + 1}, {"count", commit.fence - 1 - fence_}}});
    }
    commit.time = BootNow();
    ReportCommit(commit);
  }
  fence_ = graph_.fence();
}

Result<> Reporter::CheckRoom(const Change& change) {
  const bool takes_away =
      change.only_restricts && (!change.revoked.empty() || change.kind != ChangeKind::kRevoke);
  if (sink_.waiting_bytes() < kMostBytes || takes_away || Flush()) return {};
  return Fail(Code::kSystem,
              "the audit log can't be written and {} MiB of records wait, so access can only be "
              "taken away until it can",
              sink_.waiting_bytes() >> 20);
}

void Reporter::ReportCommit(const Event& commit) {
  fence_ = commit.fence;
  sink_.Add(commit);
  Flush();
}

void Reporter::Report(const Principal& actor, std::string event, std::vector<Fact> facts) {
  actor.AddTo(facts);
  if (sink_.waiting_bytes() < kMostBytesForOthers || Flush()) {
    sink_.Add({std::move(event), fence_, BootNow(), std::move(facts)});
    if (Flush()) return;
  } else {
    sink_.Skip({std::move(event), fence_, BootNow(), std::move(facts)});
    ++dropped_;
  }
  AtomicStore(config_.unlogged, config_.unlogged + 1);
}

bool Reporter::Flush() {
  if (!sink_.Flush()) return false;
  AtomicStore(config_.log.logged_fence, fence_);
  if (config_.unlogged != dropped_) AtomicStore(config_.unlogged, dropped_);
  if (dropped_ == 0) return true;
  sink_.Add({"record_gap", fence_, BootNow(), {{"count", std::exchange(dropped_, 0)}}});
  return Flush();
}

void Reporter::ReportLaunches() {
  for (const PendingLaunch& launch : kernel_.TakeExecutedLaunches()) ReportLaunch(launch);
}

void Reporter::ReportLaunch(const PendingLaunch& launch) {
  const Sandbox* sandbox = graph_.KnownSandbox(launch.ticket.sandbox_id);
  if (sandbox == nullptr) return;
  std::vector<Fact> facts = FactsOf(*sandbox);
  facts.push_back({"pid", launch.pid});
  if (launch.enforce_at) facts.push_back({"enforce_at", *launch.enforce_at});
  const Sandbox* caller = graph_.KnownSandbox(launch.ticket.caller_id);
  Report(caller != nullptr ? Principal::Agent(*caller) : Principal::Operator(), "launch",
         std::move(facts));
}

void Reporter::ReportPauses() {
  for (const PauseNotice& notice : kernel_.TakePauseNotices()) {
    const Sandbox* sandbox = graph_.LiveSandbox(notice.sandbox);
    if (sandbox == nullptr) continue;
    std::vector<Fact> facts = FactsOf(*sandbox);
    facts.push_back({"pid", static_cast<uint64_t>(notice.pid)});
    if (notice.paused)
      Extend(facts, {{"class", "fs:write"},
                     {"object", notice.object},
                     {"reason", std::string(NameOf(notice.reason))}});
    Report(Principal::Daemon(), notice.paused ? "paused" : "unpaused", std::move(facts));
  }
}

}  // namespace capfence
