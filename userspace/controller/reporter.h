// Gets commits and the daemon's other events into the log, and accounts for those that don't make
// it. docs/reference/audit-records.md describes `commit_gap` and `record_gap`.
#pragma once

#include "controller/kernel.h"
#include "controller/state.h"
#include "graph/events.h"

namespace capfence {

// `nanoseconds` is how long the commit took, or 0 if an earlier daemon made it.
inline Event EventOf(const Change& change, uint64_t nanoseconds) {
  return {change.event(), change.fence, BootNow(), change.facts, nanoseconds};
}

class Reporter {
 public:
  Reporter(const State& state, Kernel& kernel, EventSink& sink)
      : graph_(state.graph), config_(state.mirror.config()), kernel_(kernel), sink_(sink) {}

  // Writes what an earlier daemon could not. `last` are the commits that are known in full, in
  // order.
  void Resume(std::vector<Event> last);
  // Of the latest commit that was reported. The graph's can be ahead of it.
  Fence fence() const { return fence_; }

  // Fails if too many records wait for a log that can't be written, unless the change takes
  // something away.
  Result<> CheckRoom(const Change& change);
  void ReportCommit(const Event& commit);
  void Report(const Principal& actor, std::string event, std::vector<Fact> facts);
  bool Flush();

  // What the kernel has seen since the last call.
  void ReportLaunches();
  void ReportPauses();
  void ReportLaunch(const PendingLaunch& launch);

 private:
  const Graph& graph_;
  cf_config& config_;
  Kernel& kernel_;
  EventSink& sink_;
  Fence fence_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace capfence
