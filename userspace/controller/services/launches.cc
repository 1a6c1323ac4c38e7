#include "controller/services/launches.h"

#include "controller/host/same_files.h"
#include "graph/users.h"
#include "policy/filter.h"

namespace capfence {

Result<Launch> LaunchService::Prepare(const Principal& actor, std::string_view name,
                                      int launcher_pid, const Deferral& deferral) {
  const Graph& graph = state_.graph;
  CF_ASSIGN(const Selected selected, Select(graph, actor, {{std::string(name)}}));
  const Sandbox& sandbox = *selected.front();
  // An agent's task is under its family's mounts and quotas already, and needs no pass.
  const bool from_outside = !actor.is_agent();
  if (!from_outside && graph.sandboxes().at(actor.sandbox()).suspended) {
    return Fail(Code::kSuspended, "sandbox {} is suspended", actor.name());
  }
  const bool is_deferred = deferral.enforce_at || deferral.container != 0;
  if (is_deferred) CF_TRY(Authorize(actor, Action::kDeferEnforcement, ActionTarget::Any()));
  if (deferral.container != 0) {
    const auto found = kernel_.containers().find(deferral.container);
    if (deferral.enforce_at || found == kernel_.containers().end() ||
        found->second.sandbox() != sandbox.id)
      return Fail(Code::kNotFound, "sandbox {} has no such container: it has ended", sandbox.name);
  }
  if (from_outside && !is_deferred) CF_TRY(CheckSameFiles(state_, kernel_, sandbox, launcher_pid));
  if (from_outside) CF_TRY(kernel_.RestorePins());
  CF_TRY(CheckOwnersGroup(graph, actor, sandbox));
  CF_ASSIGN(Launch launch, PlanLaunch(actor, sandbox, deferral));
  if (from_outside) CF_TRY(ApplyQuotas(sandbox, launcher_pid));
  reporter_.ReportLaunches();
  const PendingLaunch pending{
      static_cast<uint32_t>(launcher_pid), {sandbox.id, actor.sandbox()}, deferral.enforce_at};
  if (!kernel_.ExpectLaunch(pending)) reporter_.ReportLaunch(pending);
  return launch;
}

Result<Launch> LaunchService::MakeLaunchPlan(const Sandbox& sandbox) {
  return PlanLaunch(Principal::Daemon(), sandbox, {});
}

Result<std::string> LaunchService::FilterFor(const Sandbox& sandbox, const Deferral& deferral) {
  const Epoch& epoch = state_.graph.epochs().At(sandbox.epoch);
  const bool for_jailer = deferral.enforce_at.has_value();
  if (deferral.container != 0) {
    constexpr size_t kMostKept = 8;
    const SyscallSet& calls = epoch.policy.syscalls;
    if (const auto known = runtime_filters_.find(calls); known != runtime_filters_.end())
      return known->second;
    if (runtime_filters_.size() >= kMostKept) runtime_filters_.clear();
    CF_ASSIGN(std::string filter, CompileRuntimeFilter(calls));
    return runtime_filters_[calls] = std::move(filter);
  }
  if (for_jailer && (RootOf(state_.graph, sandbox).nested || sandbox.owner != 0)) {
    return Fail(Code::kBadRequest,
                "a jailer can't run in a user's sandbox, or in one that may make namespaces");
  }
  if (for_jailer) return CompileJailerFilter(epoch.policy.syscalls);
  if (sandbox.nested) return CompileNestedFilter(epoch.policy.syscalls);
  return policy_.FilterOf(epoch).map([](const std::string* filter) { return *filter; });
}

// A user's count includes the files that have been closed, until those are looked for.
void LaunchService::MakeRoomForHandovers(const Sandbox& sandbox) {
  constexpr size_t kLaunchesPerCleanup = 256;
  constexpr size_t kWeightOfUser = 4;
  launches_ += sandbox.owner != 0 ? kWeightOfUser : 1;
  cf_account& family = state_.mirror.AccountOf(RootOf(state_.graph, sandbox).id);
  if (launches_ < kLaunchesPerCleanup &&
      AtomicLoad(family.family_handovers) < CF_FAMILY_HANDOVERS / 2)
    return;
  launches_ = 0;
  kernel_.DropStaleHandovers();
}

Result<Launch> LaunchService::PlanLaunch(const Principal& actor, const Sandbox& sandbox,
                                         const Deferral& deferral) {
  const Sandbox& root = RootOf(state_.graph, sandbox);
  Launch launch{{0, sandbox.id, state_.mirror.SlotOf(sandbox.id), sandbox.epoch},
                "",
                sandbox.scratch,
                root.network != 0 ? resources_.networks.PathOf(root.id) : ""};
  CF_ASSIGN(launch.filter, FilterFor(sandbox, deferral));
  if (actor.is_agent()) return launch;
  MakeRoomForHandovers(sandbox);
  const cf_launch where{.sandbox_id = sandbox.id,
                        .epoch = sandbox.epoch,
                        .slot = launch.ticket.slot,
                        .awaits = deferral.enforce_at.has_value(),
                        .container = deferral.container};
  CF_ASSIGN(launch.ticket.pass, kernel_.IssuePass({where, actor.owner()}));
  return launch;
}

Result<> LaunchService::ApplyQuotas(const Sandbox& sandbox, int pid) const {
  const Sandbox& root = RootOf(state_.graph, sandbox);
  if (!root.resources.any()) return {};
  CF_TRY(resources_.cgroups.Make(root.id, root.resources));
  return resources_.cgroups.Join(root.id, pid);
}

}  // namespace capfence
