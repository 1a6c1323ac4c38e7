#include "controller/controller.h"

#include <spdlog/spdlog.h>

namespace capfence {

Result<> Controller::Recover(const std::vector<Fact>& raised) {
  Graph& graph = state.graph;
  graph.SetLease(AtomicLoad(state.mirror.config().lease));
  graph.SetEpochLoader([this](EpochNumber number) { return state.store.LoadEpoch(number); });
  CF_TRY(idempotency.Load());
  host_names.Recover();
  CF_TRY(committer.Recover());
  for (const Sandbox* sandbox : graph.LiveSandboxes()) {
    if (sandbox->ends_with) CF_TRY(resources.processes.Watch(sandbox->id, *sandbox->ends_with));
  }
  cleanup.Recover();
  denials.ReportEverything();
  for (const auto& [name, secret] : graph.secrets()) {
    if (const auto value = state.vault.Open(secret); !value)
      spdlog::warn("{}", value.error().detail);
  }
  if (!raised.empty()) {
    spdlog::warn(
        "the state store was older than its high-water mark, and has been brought up to it");
    reporter.Report(Principal::Daemon(), "store_restored", raised);
  }
  reporter.Report(Principal::Daemon(), "start",
                  {{"daemon_version", CAPFENCE_VERSION},
                   {"epoch", graph.epochs().Latest().number},
                   {"live_sandboxes", graph.live_sandbox_count()}});
  return {};
}

}  // namespace capfence
