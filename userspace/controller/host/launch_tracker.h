// Follows the processes that have asked to be launched: when each runs its command, and when one
// that brought a terminal ends.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "controller/kernel.h"
#include "graph/graph.h"
#include "kernel/maps.h"

namespace capfence {

class LaunchTracker {
 public:
  LaunchTracker(const Programs& programs, cf_host& host) : programs_(programs), host_(host) {}

  Result<uint32_t> IssuePass(const cf_pass& pass);
  bool Expect(const PendingLaunch& launch);  // False if there is no room.
  std::vector<PendingLaunch> TakeExecuted();
  // Forgets those that have gone without running anything, and the sandboxes that have ended.
  void DropEnded(const Graph& graph);
  // The sandboxes that have lost a terminal since the last call.
  std::set<SandboxId> TakeDetached();

 private:
  const Programs& programs_;
  cf_host& host_;
  std::optional<uint64_t> seen_;  // Of cf_host.launched.
  std::map<uint32_t, std::string> enforce_at_;
  std::set<std::pair<SandboxId, uint64_t>> detached_;  // With the launcher's start time.
};

}  // namespace capfence
