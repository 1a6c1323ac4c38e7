// Moves denials from the kernel's ring to the event sink, and accounts for those that were lost.
//
// Nothing leaves the kernel until the sink has written it, and the pinned cf_log_cursor says what
// was on its way, so a crash at any point neither repeats a record nor drops one.
#pragma once

#include <optional>

#include "controller/events.h"
#include "controller/recent.h"
#include "graph/graph.h"
#include "kernel/denials.h"
#include "kernel/mirror.h"

namespace capfence {

class DenialFeed {
 public:
  // Takes up where an earlier daemon stopped.
  DenialFeed(DenialRing ring, const Graph& graph, const Mirror& mirror, EventSink& sink);

  const DenialRing& ring() const { return ring_; }
  RecentDenials& recent() { return recent_; }

  // Moves one batch, so that a flood can't hold up a commit. False if it moved nothing: the ring
  // is empty, or the sink is stuck and the ring is left to fill and count its losses.
  bool Move();

  // Moves everything that is in the ring now, and returns whether it could.
  bool CatchUp();

  // Counts and records it as a hook would, at the same rate. With no reason, it was waived.
  void AddFromBroker(const Sandbox& sandbox, RecentDenial denial);

  // Writes a `gap` event for each sandbox that has lost denials since its last one.
  void ReportGaps();
  bool ReportGap(SandboxId sandbox);  // Whether the log now accounts for all its losses.

 private:
  cf_log_cursor& cursor() const { return mirror_.config().log; }
  std::vector<Fact> Naming(SandboxId id) const;
  void Add(SandboxId id, RecentDenial denial);

  // Flushes the sink and then lets the kernel go of what was on its way. False if it is stuck.
  bool Settle();
  void Release(uint64_t written);

  DenialRing ring_;
  const Graph& graph_;
  const Mirror& mirror_;
  EventSink& sink_;
  RecentDenials recent_;
  uint64_t lost_seen_ = 0;
};

}  // namespace capfence
