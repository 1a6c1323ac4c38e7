// The running kernel, with capfence's hooks attached and pinned.
#pragma once

#include "controller/host/launch_tracker.h"
#include "controller/host/sweeper.h"
#include "controller/kernel.h"
#include "controller/state.h"
#include "kernel/callers.h"
#include "kernel/pins.h"

namespace capfence {

class BpfKernel : public Kernel {
 public:
  BpfKernel(Pins pins, Programs programs, State& state, const Cgroups& cgroups);

  const Programs& programs() const { return programs_; }
  Callers callers() const { return {programs_, state_.mirror.config()}; }
  // Tells the hooks which sockets are the daemon's, and which folder is public. Call it before they
  // listen.
  Result<> MarkSockets(const std::string& admin_path, const std::string& agent_path);
  // For a start: it also finds what an earlier daemon paused.
  void SweepAll() { sweeper_.SweepAll(); }

  const std::string& pin_dir() const override { return pins_.dir(); }
  Result<> RestorePins() override;
  Result<> ProveEnforcement() const override;
  size_t CapacityOf(const char* map) const override {
    return MaxEntries(programs_.MapFd(map)).value_or(0);
  }

  Result<std::vector<TaggedTask>> ListTasks() const override;
  void KillTasks(const std::set<SandboxId>& sandboxes) const override;
  std::vector<PausedProcess> Sweep(const std::set<SandboxId>& sandboxes, Fence since) override {
    return sweeper_.Sweep(sandboxes, since);
  }
  void UnpauseAllowed() override { sweeper_.UnpauseAllowed(); }
  std::vector<PauseNotice> TakePauseNotices() override { return sweeper_.TakeNotices(); }

  Result<uint32_t> IssuePass(const cf_pass& pass) override { return launches_.IssuePass(pass); }
  bool ExpectLaunch(const PendingLaunch& launch) override { return launches_.Expect(launch); }
  std::vector<PendingLaunch> TakeExecutedLaunches() override { return launches_.TakeExecuted(); }
  std::set<SandboxId> TakeDetachedTerminals() override { return launches_.TakeDetached(); }

  const Containers& containers() const override { return containers_.all(); }
  Result<uint32_t> AddContainer(const Container& container,
                                const std::vector<std::string>& own_paths) override {
    return containers_.Add(container, own_paths);
  }
  Result<> UpdateContainer(uint32_t number, const Container& container) override {
    return containers_.Update(number, container);
  }

  std::vector<std::pair<cf_address_key, cf_host_name>> ListHostNames() const override;
  Result<> PutHostName(const cf_address_key& key, const cf_host_name& name) override;
  void RemoveHostName(const cf_address_key& key) override;

  void DropEndedLaunches() override {
    launches_.DropEnded(state_.graph);
    containers_.DropEnded();
  }
  void DropStaleHandovers() override;
  void RemoveOrphanedIpc() override;

 private:
  Pins pins_;
  Programs programs_;
  State& state_;
  Sweeper sweeper_;
  LaunchTracker launches_;
  ContainerTable containers_{programs_};
};

}  // namespace capfence
