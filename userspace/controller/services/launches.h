// The daemon's side of a launch: what a process needs in order to enter a sandbox. It makes no
// commit. launch/ is the other side.
#pragma once

#include "controller/services/policy.h"
#include "kernel/entry.h"

namespace capfence {

struct Launch {
  Ticket ticket;
  std::string filter;
  std::string scratch;
  std::string network;  // The file of the private namespace to join.
};

// A launcher that builds namespaces first gives one of these. Nothing is enforced until it executes
// that program, or one of that container's.
struct Deferral {
  std::optional<std::string> enforce_at;
  uint32_t container = 0;
};

class LaunchService {
 public:
  LaunchService(const State& state, Kernel& kernel, const HostResources& resources,
                Reporter& reporter, PolicyService& policy)
      : state_(state),
        kernel_(kernel),
        resources_(resources),
        reporter_(reporter),
        policy_(policy) {}

  Result<Launch> Prepare(const Principal& actor, std::string_view name, int launcher_pid,
                         const Deferral& deferral = {});
  // For the daemon's own helpers, whose launches are not recorded.
  Result<Launch> MakeLaunchPlan(const Sandbox& sandbox);
  // Puts a process under the quotas of the sandbox's family, if that has any.
  Result<> ApplyQuotas(const Sandbox& sandbox, int pid) const;

 private:
  Result<std::string> FilterFor(const Sandbox& sandbox, const Deferral& deferral);
  Result<Launch> PlanLaunch(const Principal& actor, const Sandbox& sandbox,
                            const Deferral& deferral);
  void MakeRoomForHandovers(const Sandbox& sandbox);

  const State& state_;
  Kernel& kernel_;
  const HostResources& resources_;
  Reporter& reporter_;
  PolicyService& policy_;
  size_t launches_ = 0;
  std::map<SyscallSet, std::string> runtime_filters_;  // Of the last few lists.
};

}  // namespace capfence
