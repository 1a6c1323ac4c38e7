// Moves denials from the kernel's ring to the event sink, and accounts for those that were lost.
#pragma once

#include "controller/events.h"
#include "graph/graph.h"
#include "kernel/denials.h"
#include "kernel/mirror.h"

namespace capfence {

class DenialFeed {
 public:
  DenialFeed(DenialRing ring, EventSink& sink) : ring_(std::move(ring)), sink_(&sink) {}

  const DenialRing& ring() const { return ring_; }

  // Moves one batch, so that a flood can't hold up a commit. False if it moved nothing: the ring
  // is empty, or the sink is stuck and the ring is left to fill and count its losses.
  bool Move(const Graph& graph);

  // Moves everything that is in the ring now, and returns whether it could.
  bool CatchUp(const Graph& graph);

  // Writes a `gap` event for each sandbox that has lost denials since its last one.
  void ReportGaps(const Graph& graph, const Mirror& mirror);
  void ReportGap(const Graph& graph, const Sandbox& sandbox, cf_sandbox& entry);

 private:
  DenialRing ring_;
  EventSink* sink_;
  uint64_t lost_seen_ = 0;
};

}  // namespace capfence
