// Clears up after what has ended: destroyed sandboxes, dead capabilities, a lease, a terminal. It
// gives and takes no access, so it needs no commit.
#pragma once

#include "controller/denials/feed.h"
#include "controller/host/resources.h"

namespace capfence {

class Cleanup {
 public:
  Cleanup(State& state, Kernel& kernel, HostResources& resources, Reporter& reporter,
          DenialFeed& denials, HostNames& host_names)
      : state_(state),
        kernel_(kernel),
        resources_(resources),
        reporter_(reporter),
        denials_(denials),
        host_names_(host_names) {}

  void Recover();  // What an earlier daemon left.
  void AfterDestroy(const Change& destroy);
  // Kills the tasks of destroyed sandboxes. A fork that had passed its hook before the commit can
  // finish after one round, so KillDestroyedIfDue goes on every second.
  void KillDestroyed();
  void KillDestroyedIfDue();
  // Ends the open uses of what was lost with no commit: by expiry, or with a lease or a terminal.
  void SweepLosses();

  // These free room in the maps.
  void ForgetEmptySandboxes();
  void ForgetOldestDead();
  void ForgetDeadBeyond(size_t kept) { Forget({}, state_.graph.ForgetDeadBeyond(kept)); }

 private:
  std::vector<SandboxId> EmptyAndReported();
  void RemoveScratch(const Sandbox& sandbox);
  void Forget(const std::vector<SandboxId>& sandboxes, const std::vector<CapabilityId>& dead);

  State& state_;
  Kernel& kernel_;
  HostResources& resources_;
  Reporter& reporter_;
  DenialFeed& denials_;
  HostNames& host_names_;
  std::set<SandboxId> destroyed_;  // And not yet forgotten.
  BootTime next_kill_ = 0;
  std::set<SandboxId> unswept_;
  bool held_lease_ = false;
  // Forgotten, but still in the store because it could not be written.
  std::vector<SandboxId> stored_sandboxes_;
  std::vector<CapabilityId> stored_capabilities_;
};

}  // namespace capfence
