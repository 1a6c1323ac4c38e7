// Gets commits and the daemon's other events into the log, and accounts for those that don't make
// it. docs/audit.md describes `commit_gap` and `record_gap`.
#pragma once

#include <capfence/maps.h>

#include "graph/events.h"
#include "graph/family.h"

namespace capfence {

class Reporter {
 public:
  Reporter(const Graph& graph, cf_config& config, EventSink& sink)
      : graph_(graph), config_(config), sink_(sink) {}

  // Writes what an earlier daemon could not. `last` are the commits that are known in full, in
  // order.
  void Resume(const std::vector<Change>& last);
  // Of the latest commit that was reported. The graph's can be ahead of it.
  Fence fence() const { return fence_; }

  // Fails if too many records wait for a log that can't be written, unless the change takes
  // something away.
  Result<> CheckRoom(const Change& change);
  void ReportCommit(const Change& change, uint64_t nanoseconds);
  void Report(std::string event, std::vector<Fact> facts, Caller caller = nullptr);
  bool Flush();

 private:
  const Graph& graph_;
  cf_config& config_;
  EventSink& sink_;
  Fence fence_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace capfence
