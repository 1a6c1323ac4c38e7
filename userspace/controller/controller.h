// The parts of the control plane, wired together. A service plans a change with graph/ and hands it
// to the committer. All of it runs on the daemon's main thread, but for what says otherwise.
#pragma once

#include "controller/services/capabilities.h"
#include "controller/services/connections.h"
#include "controller/services/containers.h"
#include "controller/services/fleet.h"
#include "controller/services/launches.h"
#include "controller/services/policy.h"
#include "controller/services/requests.h"
#include "controller/services/restrictions.h"
#include "controller/services/sandboxes.h"
#include "controller/services/secrets.h"

namespace capfence {

struct Controller {
  Controller(State& host_state, Kernel& host_kernel, HostResources& host_resources, DenialRing ring,
             EventSink& sink)
      : state(host_state),
        kernel(host_kernel),
        resources(host_resources),
        reporter(state, kernel, sink),
        host_names(state, kernel),
        denials(std::move(ring), state, sink, reporter, host_names) {}

  // Takes up where an earlier daemon stopped. `raised` is what Store::StartAfresh returned.
  Result<> Recover(const std::vector<Fact>& raised);

  State& state;
  Kernel& kernel;
  HostResources& resources;

  Reporter reporter;
  HostNames host_names;
  DenialFeed denials;
  Cleanup cleanup{state, kernel, resources, reporter, denials, host_names};
  StoreQueue writes{state};
  IdempotencyLog idempotency{state};
  Committer committer{state, kernel, reporter, denials, cleanup, writes, idempotency};

  SandboxService sandboxes{state.graph, committer, cleanup, resources};
  CapabilityService capabilities{state, kernel, committer, cleanup, reporter};
  RequestService requests{state.graph, cleanup, capabilities};
  PolicyService policy{state, kernel, committer};
  RestrictionService restrictions{state, kernel, committer, cleanup, idempotency};
  LaunchService launches{state, kernel, resources, reporter, policy};
  ContainerService containers{state, kernel, committer, resources, sandboxes};
  SecretService secrets{state, committer, resources.authorities, host_names};
  ConnectionService connections{state.graph, kernel, denials, host_names};
  FleetService fleet{state, committer, cleanup, reporter, capabilities, policy};
};

}  // namespace capfence
