// All that the controller needs of a kernel that enforces, besides the memory of the maps. The
// daemon has a BpfKernel. The unit tests have one with no hooks, and test no enforcement.
#pragma once

#include <capfence/names.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graph/change.h"
#include "kernel/containers.h"
#include "kernel/tasks.h"

namespace capfence {

// A process that has asked to enter a sandbox.
struct PendingLaunch {
  uint32_t pid = 0;
  cf_ticket ticket{};
  std::optional<std::string> enforce_at;
};

// A process was paused or let go.
struct PauseNotice {
  bool paused = false;
  int pid = 0;
  SandboxId sandbox = 0;
  cf_reason reason = CF_LIMIT;
  std::string object;
};

class Kernel {
 public:
  virtual ~Kernel() = default;

  // The hooks and their maps.
  virtual const std::string& pin_dir() const = 0;
  virtual Result<> RestorePins() = 0;  // If any were removed.
  virtual Result<> ProveEnforcement() const = 0;
  virtual size_t CapacityOf(const char* map) const = 0;

  // Tasks. Any thread may call these three.
  virtual Result<std::vector<TaggedTask>> ListTasks() const = 0;
  virtual void KillTasks(const std::set<SandboxId>& sandboxes) const = 0;
  // As Sweeper::Sweep: ends the uses that no hook will see again.
  virtual std::vector<PausedProcess> Sweep(const std::set<SandboxId>& sandboxes, Fence since) = 0;
  virtual void UnpauseAllowed() = 0;
  virtual std::vector<PauseNotice> TakePauseNotices() = 0;

  // Launches.
  virtual Result<uint32_t> IssuePass(const cf_pass& pass) = 0;
  virtual bool ExpectLaunch(const PendingLaunch& launch) = 0;  // False if there is no room.
  virtual std::vector<PendingLaunch> TakeExecutedLaunches() = 0;
  // The sandboxes that have lost a terminal since the last call, because its launcher ended.
  virtual std::set<SandboxId> TakeDetachedTerminals() = 0;

  // As in ContainerTable.
  virtual const Containers& containers() const = 0;
  virtual Result<uint32_t> AddContainer(const Container& container,
                                        const std::vector<std::string>& own_paths) = 0;
  virtual Result<> UpdateContainer(uint32_t number, const Container& container) = 0;

  // cf_host_names.
  virtual std::vector<std::pair<cf_address_key, cf_host_name>> ListHostNames() const = 0;
  virtual Result<> PutHostName(const cf_address_key& key, const cf_host_name& name) = 0;
  virtual void RemoveHostName(const cf_address_key& key) = 0;

  // What tasks and sandboxes that have ended left in the kernel.
  virtual void DropEndedLaunches() = 0;  // And ended containers.
  virtual void DropStaleHandovers() = 0;
  virtual void RemoveOrphanedIpc() = 0;
};

}  // namespace capfence
