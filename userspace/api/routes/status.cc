#include "protocol/status.h"

#include "api/openapi.h"
#include "api/route.h"
#include "base/text.h"
#include "graph/users.h"
#include "kernel/kernel_btf.h"

namespace capfence {
namespace {

Reply<protocol::Status> GetStatus(const Call& call, const protocol::Empty&) {
  const Graph& graph = call.graph;
  const Limits& limits = graph.limits();
  protocol::Status status{CAPFENCE_VERSION,
                          graph.fence(),
                          graph.epochs().Latest().number,
                          {limits.sandboxes, limits.scopes, limits.scopes_per_sandbox,
                           limits.scopes_per_capability, limits.depth, limits.policy_bytes,
                           limits.policy_rules, limits.children, limits.family_entries}};
  if (const Sandbox* own = graph.LiveSandbox(call.actor.sandbox())) {
    status.sandbox = own->name;
    status.epoch = own->epoch;
  }
  if (!May(call.actor, Action::kOwn)) return status;
  cf_config& config = call.controller.state.mirror.config();
  const AuditLog& log = call.backend.log;
  status.kernel = KernelRelease();
  status.enforcing = call.controller.kernel.ProveEnforcement().has_value();
  status.audit_seq = log.written().seq;
  status.audit_stuck = log.stuck();
  if (call.actor.is_user()) {
    status.epoch = EpochForUsers(graph).number;
    status.group = GroupOf(graph, call.actor);
    return status;
  }
  status.sandboxes = graph.live_sandbox_count();
  status.capabilities = graph.live_capability_count();
  status.scopes = graph.live_scopes();
  status.tasks = call.controller.state.CountTasks();
  status.lost_records = AtomicLoad(config.lost);
  status.path_caches = AtomicLoad(config.mount_lock) != 0;
  status.pin_dir = Escape(call.controller.kernel.pin_dir());
  status.audit_log = Escape(log.path());
  return status;
}

Reply<protocol::PlainText> GetMetrics(const Call& call, const protocol::Empty&) {
  call.controller.denials.BringLogUpToDate(true);
  return AnyReply{.raw = HttpReply{200, std::string(Metrics::kContentType),
                                   call.backend.metrics.Render(call.controller)}};
}

Reply<protocol::OpenApiDocument> GetOpenApi(const Call&, const protocol::Empty&) {
  return AnyReply{.raw = HttpReply{200, "application/json", OpenApiText()}};
}

}  // namespace

Routes StatusRoutes() {
  return {Query(protocol::kGetStatus, Action::kUseApi, GetStatus),
          Query(protocol::kGetOpenApi, Action::kUseApi, GetOpenApi),
          Query(protocol::kGetMetrics, Action::kAdminister, GetMetrics)};
}

}  // namespace capfence
