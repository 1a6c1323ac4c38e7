#include "controller/services/launches.h"

#include "controller/host/same_files.h"
#include "policy/filter.h"

namespace capfence {

Result<Launch> LaunchService::Prepare(const Principal& actor, std::string_view name,
                                      int launcher_pid,
                                      const std::optional<std::string>& enforce_at) {
  const Graph& graph = state_.graph;
  CF_ASSIGN(const Selected selected, Select(graph, actor, {{std::string(name)}}));
  const Sandbox& sandbox = *selected.front();
  // An agent's task is under its family's mounts and quotas already, and needs no pins.
  const bool from_outside = !actor.is_agent();
  if (!from_outside && graph.sandboxes().at(actor.sandbox()).suspended) {
    return Fail(Code::kSuspended, "sandbox {} is suspended", actor.name());
  }
  if (enforce_at) CF_TRY(Authorize(actor, Action::kDeferEnforcement, ActionTarget::Any()));
  if (from_outside && !enforce_at) CF_TRY(CheckSameFiles(state_, kernel_, sandbox, launcher_pid));
  if (from_outside) CF_TRY(kernel_.RestorePins());
  CF_ASSIGN(Launch launch, MakeLaunchPlan(sandbox));
  if (enforce_at) {
    CF_ASSIGN(launch.filter, CompileJailerFilter(graph.epochs().SyscallsOf(sandbox.epoch)));
  }
  if (from_outside) CF_TRY(ApplyQuotas(sandbox, launcher_pid));
  reporter_.ReportLaunches();
  const PendingLaunch pending{
      static_cast<uint32_t>(launcher_pid), {sandbox.id, actor.sandbox()}, enforce_at};
  if (!kernel_.ExpectLaunch(pending)) reporter_.ReportLaunch(pending);
  return launch;
}

Result<Launch> LaunchService::MakeLaunchPlan(const Sandbox& sandbox) {
  constexpr size_t kLaunchesPerCleanup = 256;
  CF_ASSIGN(const std::string* filter, policy_.FilterOf(state_.graph.epochs().At(sandbox.epoch)));
  if (++launches_ % kLaunchesPerCleanup == 0) kernel_.DropStaleHandovers();
  const Sandbox& root = RootOf(state_.graph, sandbox);
  return Launch{{kernel_.pin_dir(), sandbox.id, state_.mirror.SlotOf(sandbox.id), sandbox.epoch},
                *filter,
                sandbox.scratch,
                root.network != 0 ? resources_.networks.PathOf(root.id) : ""};
}

Result<> LaunchService::ApplyQuotas(const Sandbox& sandbox, int pid) const {
  const Sandbox& root = RootOf(state_.graph, sandbox);
  if (!root.resources.any()) return {};
  CF_TRY(resources_.cgroups.Make(root.id, root.resources));
  return resources_.cgroups.Join(root.id, pid);
}

}  // namespace capfence
