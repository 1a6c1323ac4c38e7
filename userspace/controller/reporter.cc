#include "controller/reporter.h"

#include "kernel/maps.h"

namespace capfence {
namespace {

// Commits are the last to be given up.
constexpr size_t kMostBytesForOthers = size_t{1} << 20;
constexpr size_t kMostBytes = size_t{32} << 20;

}  // namespace

// A crash can come between a commit and its record. More than one record is missing only if the log
// could not be written either.
void Reporter::Resume(const std::vector<Change>& last) {
  dropped_ = config_.unlogged;
  fence_ = std::max<Fence>(config_.log.logged_fence, sink_.last_fence());
  for (const Change& change : last) {
    // New maps start at a new fence. With a new log too, nothing is owed.
    if (fence_ >= change.fence || (fence_ == 0 && last.back().fence != graph_.fence())) continue;
    if (fence_ + 1 < change.fence) {
      sink_.Add({"commit_gap",
                 change.fence - 1,
                 BootNow(),
                 {{"first_fence", fence_ + 1}, {"count", change.fence - 1 - fence_}}});
    }
    ReportCommit(change, 0);
  }
  fence_ = graph_.fence();
}

Result<> Reporter::CheckRoom(const Change& change) {
  const bool takes_away =
      change.only_restricts && (!change.revoked.empty() || change.event != "revoke");
  if (sink_.waiting_bytes() < kMostBytes || takes_away || Flush()) return {};
  return Fail(Code::kSystem,
              "the audit log can't be written and {} MiB of records wait, so access can only be "
              "taken away until it can",
              sink_.waiting_bytes() >> 20);
}

void Reporter::ReportCommit(const Change& change, uint64_t nanoseconds) {
  fence_ = change.fence;
  sink_.Add({change.event, change.fence, BootNow(), change.facts, nanoseconds});
  Flush();
}

void Reporter::Report(std::string event, std::vector<Fact> facts, Caller caller) {
  if (caller != nullptr) facts.push_back({"caller", caller->name});
  if (sink_.waiting_bytes() < kMostBytesForOthers || Flush()) {
    sink_.Add({std::move(event), fence_, BootNow(), std::move(facts)});
    if (Flush()) return;
  } else {
    sink_.Skip({std::move(event), fence_, BootNow(), std::move(facts)});
    ++dropped_;
  }
  Publish(config_.unlogged, config_.unlogged + 1);
}

bool Reporter::Flush() {
  if (!sink_.Flush()) return false;
  Publish(config_.log.logged_fence, fence_);
  if (config_.unlogged != dropped_) Publish(config_.unlogged, dropped_);
  if (dropped_ == 0) return true;
  sink_.Add({"record_gap", fence_, BootNow(), {{"count", std::exchange(dropped_, 0)}}});
  return Flush();
}

}  // namespace capfence
