// Moves denials from the kernel's ring to the event sink, and accounts for those that were lost.
//
// Nothing leaves the kernel until the sink has written it, and the pinned cf_log_cursor says what
// was on its way, so a crash at any point neither repeats a record nor drops one.
#pragma once

#include <optional>

#include "controller/denials/folds.h"
#include "controller/denials/recent.h"
#include "controller/host/host_names.h"
#include "controller/reporter.h"
#include "graph/events.h"
#include "kernel/denials.h"

namespace capfence {

class DenialFeed {
 public:
  // Takes up where an earlier daemon stopped.
  DenialFeed(DenialRing ring, const State& state, EventSink& sink, Reporter& reporter,
             const HostNames& host_names);

  const DenialRing& ring() const { return ring_; }
  RecentDenials& recent();

  // Moves one batch, so that a flood can't hold up a commit. False if it moved nothing: the ring
  // is empty, or the sink is stuck and the ring is left to fill and count its losses.
  // It leaves those that were judged at a later fence than `until`, or than the log has reached.
  bool Move(Fence until = kNever);

  // Moves everything that is in the ring now, and returns whether it could.
  bool CatchUp();

  // Counts and records it as a hook would, at the same rate. With CF_ALLOWED, it was waived.
  void AddFromBroker(const Sandbox& sandbox, const RecentDenial& denial);

  // Writes the counts of denials that were folded, and a `gap` event for each sandbox that has lost
  // some. Unless it is `forced`, only for those that have not had one lately.
  void ReportCounts(bool forced);
  // For whoever is about to read the log: reports launches, moves all of the ring, and does that.
  void BringLogUpToDate(bool forced);
  // For a start or a stop: also accounts for all that was folded, and has the hooks start afresh.
  void ReportEverything();
  bool ReportGap(SandboxId sandbox);  // Whether the log now accounts for all its losses.

 private:
  cf_log_cursor& cursor() const { return mirror_.config().log; }
  std::vector<Fact> SandboxFacts(SandboxId id) const;
  void Add(SandboxId id, const RecentDenial& denial, bool folded = false);

  void AddRecent(SandboxId id, const RecentDenial& denial);
  void AddFolded(SandboxId id, const RecentDenial& denial);
  void AddCountedAsLost(SandboxId id, const RecentDenial& denial, bool folded);
  void Lose(SandboxId id, uint64_t count);
  bool IsWithinRates(const Sandbox& sandbox, BootTime now);
  // Flushes the sink and then lets the kernel go of what was on its way. False if it is stuck.
  bool Flush();
  void Release(uint64_t written);

  DenialRing ring_;
  const Graph& graph_;
  const Mirror& mirror_;
  EventSink& sink_;
  Reporter& reporter_;
  const HostNames& host_names_;
  RecentDenials recent_;
  Folds folds_;
  std::map<SandboxId, Backoff> gaps_;
  uint64_t lost_seen_ = 0;
};

}  // namespace capfence
