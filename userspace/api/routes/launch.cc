#include "protocol/launch.h"

#include "api/route.h"
#include "api/views.h"
#include "base/encoding.h"
#include "base/text.h"
#include "policy/scope_set.h"

namespace capfence {
namespace {

bool HasReadOnlyGitConfig(const Graph& graph, const Sandbox& sandbox) {
  for (const Capability* held : graph.HeldBy(sandbox.id)) {
    if (held->cls != Class::kFsWrite || held->revoked()) continue;
    const auto config = std::ranges::find_if(held->scopes.exclude, [](const Scope& scope) {
      const auto* place = std::get_if<PathScope>(&scope);
      return place != nullptr && place->path.ends_with(".git/config");
    });
    if (config != held->scopes.exclude.end())
      return !Judge(graph, sandbox, Class::kFsWrite, *config, false, BootNow()).allowed();
  }
  return false;
}

Reply<protocol::LaunchTicket> PrepareLaunch(const Call& call,
                                            const protocol::LaunchRequest& request) {
  CF_ASSIGN(const Launch launch, call.controller.launches.Prepare(
                                     call.actor, request.name, call.peer.pid, request.enforce_at));
  const Sandbox& sandbox = call.graph.sandboxes().at(launch.ticket.sandbox_id);
  const uint64_t own_network = RootOf(call.graph, sandbox).network;
  protocol::LaunchTicket reply{sandbox.id,
                               launch.ticket.slot,
                               launch.ticket.epoch,
                               EncodeBase64Url(launch.filter),
                               OrNull(Escape(launch.scratch)),
                               own_network != 0};
  if (HasReadOnlyGitConfig(call.graph, sandbox)) reply.read_only_git_config = true;
  CF_ASSIGN(const auto proxy, call.backend.listeners->OpenProxy(sandbox, call.peer.pid));
  if (proxy) {
    reply.proxy_port = proxy->port;
    reply.proxy_network = proxy->network;
  }
  call.controller.host_names.ReadHostsFile();
  CF_ASSIGN(SecretEnvironment secrets, call.controller.secrets.EnvironmentOf(sandbox));
  if (!secrets.trust_folder.empty()) {
    reply.placeholders = std::move(secrets.placeholders);
    reply.trust_dir = Escape(secrets.trust_folder);
  }
  if (May(call.actor, Action::kAdminister)) {
    reply.pin_dir = Escape(launch.ticket.pin_dir);
    if (own_network != 0) reply.network_file = Escape(launch.network);
  }
  // An agent's task has a filter already, and needs a second only if that refuses more.
  const Epochs& epochs = call.graph.epochs();
  if (call.actor.is_agent() && epochs.all().contains(call.peer.filter_epoch) &&
      Dropped(epochs.SyscallsOf(call.peer.filter_epoch), epochs.SyscallsOf(reply.epoch)).empty()) {
    reply.filter.reset();
  }
  return reply;
}

}  // namespace

Routes LaunchRoutes() { return {Query(protocol::kLaunch, Action::kControl, PrepareLaunch)}; }

}  // namespace capfence
