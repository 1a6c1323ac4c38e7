// Ends the uses that no hook will see again: it interrupts a call that is waiting after it was
// allowed, and pauses a process that could still write through a mapping. Any thread may call it.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "controller/kernel.h"
#include "graph/graph.h"
#include "kernel/cgroups.h"
#include "kernel/inspector.h"

namespace capfence {

class Sweeper {
 public:
  Sweeper(const Graph& graph, const Programs& programs, const Maps& maps, const Cgroups& cgroups)
      : graph_(graph), programs_(programs), maps_(maps), cgroups_(cgroups) {}

  // For these and those beneath them, after the commit `since`, or with 0 after a loss that took no
  // commit. Returns the processes that it found in need of a pause.
  std::vector<PausedProcess> Sweep(const std::set<SandboxId>& sandboxes, Fence since) {
    return Run(since, &sandboxes);
  }
  // It also finds what an earlier daemon paused.
  void SweepAll() { Run(0, nullptr); }
  // Resumes the processes that may write again.
  void UnpauseAllowed();
  std::vector<PauseNotice> TakeNotices();

 private:
  using Deadline = std::chrono::steady_clock::time_point;
  class Pass;
  struct PauseEntry {
    SandboxId sandbox = 0;
    std::string cgroup;
  };

  std::vector<PausedProcess> Run(Fence since, const std::set<SandboxId>* only);
  void Pause(uint32_t pid, SandboxId sandbox, PauseNotice notice, Deadline deadline);
  void Adopt(uint32_t pid, SandboxId sandbox);

  const Graph& graph_;
  const Programs& programs_;
  const Maps& maps_;
  const Cgroups& cgroups_;
  std::mutex mutex_;
  std::map<uint32_t, PauseEntry> pauses_;
  std::mutex notices_mutex_;
  std::vector<PauseNotice> notices_;
};

}  // namespace capfence
