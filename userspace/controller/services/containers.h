// The daemon's side of capfence-runtime. launches.h then lets the runtime into the sandbox.
#pragma once

#include "controller/services/sandboxes.h"
#include "graph/containers.h"

namespace capfence {

class ContainerService {
 public:
  ContainerService(const State& state, Kernel& kernel, Committer& committer,
                   HostResources& resources, SandboxService& sandboxes)
      : state_(state),
        kernel_(kernel),
        committer_(committer),
        resources_(resources),
        sandboxes_(sandboxes) {}

  // Finds or makes its sandbox, and returns its number. `own_files` are its engine's.
  Result<uint32_t> Create(const Principal& actor, const NewContainer& container,
                          std::vector<std::string> own_files, int runtime_pid);
  // Once it has its namespaces and its first process. A sandbox that was made for it now lasts as
  // long as that process, or as the runtime, which may have an error to report and hooks to run.
  Result<Change> Start(const Requester& by, uint32_t number, std::string_view id, int pid);

 private:
  Result<const Sandbox*> ProvideSandbox(const Principal& actor, const NewContainer& container,
                                        int runtime_pid);
  Result<> CheckHoldsNoneOfOurs(const PathScope& root) const;

  const State& state_;
  Kernel& kernel_;
  Committer& committer_;
  HostResources& resources_;
  SandboxService& sandboxes_;
};

}  // namespace capfence
