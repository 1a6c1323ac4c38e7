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

protocol::Strings ReadablePaths(const Graph& graph, const Sandbox& sandbox) {
  protocol::Strings paths;
  for (const Capability* held : graph.HeldBy(sandbox.id)) {
    if (held->cls != Class::kFsRead || held->from_base || held->revoked()) continue;
    for (const Scope& scope : held->scopes.allow)
      paths.push_back(Escape(std::get<PathScope>(scope).path));
  }
  return paths;
}

// The broker is in the host's network. It must not be a way there for a user who is elsewhere.
Result<std::optional<Listeners::Proxy>> OpenProxy(const Call& call, const Sandbox& sandbox) {
  if (call.actor.owner() == 0) return call.backend.listeners->OpenProxy(sandbox, call.peer.pid);
  const bool is_elsewhere = call.peer.user && !call.peer.user->in_host_network &&
                            RootOf(call.graph, sandbox).network == 0;
  if (!is_elsewhere) return call.backend.listeners->OpenProxy(sandbox, 0);
  if (!NeedsBroker(call.graph, sandbox)) return std::nullopt;
  return Fail(Code::kForbidden,
              "a user's sandbox gets host names only in the host's network or with --private-net, "
              "and this process is in another");
}

Reply<protocol::LaunchTicket> PrepareLaunch(const Call& call,
                                            const protocol::LaunchRequest& request) {
  const Deferral deferral{request.enforce_at, ContainerNumber(request.container)};
  CF_ASSIGN(const Launch launch,
            call.controller.launches.Prepare(call.actor, request.name, call.peer.pid, deferral));
  const Sandbox& sandbox = call.graph.sandboxes().at(launch.ticket.sandbox_id);
  if (!sandbox.taps.empty()) call.backend.listeners->SettleTaps(sandbox.id);
  const uint64_t own_network = RootOf(call.graph, sandbox).network;
  protocol::LaunchTicket reply{sandbox.id,
                               launch.ticket.slot,
                               launch.ticket.epoch,
                               EncodeBase64Url(launch.filter),
                               OrNull(Escape(launch.scratch)),
                               own_network != 0};
  if (HasReadOnlyGitConfig(call.graph, sandbox)) reply.read_only_git_config = true;
  reply.pass = launch.ticket.pass;
  if (sandbox.owner != 0) reply.owner = sandbox.owner;
  if (!sandbox.home.empty()) reply.home = Escape(sandbox.home);
  if (!sandbox.scratch.empty()) reply.readable = ReadablePaths(call.graph, sandbox);
  // A runtime is not in its container's network.
  CF_ASSIGN(const auto proxy, request.container ? std::nullopt : OpenProxy(call, sandbox));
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
  if (May(call.actor, Action::kAdminister))
    reply.pin_dir = Escape(call.controller.kernel.pin_dir());
  if (!call.actor.is_agent() && own_network != 0) reply.network_file = Escape(launch.network);
  // An agent's task has a filter already, and needs a second only if that refuses more.
  const Epochs& epochs = call.graph.epochs();
  if (call.actor.is_agent() && sandbox.nested == RootOf(call.graph, sandbox).nested &&
      epochs.all().contains(call.peer.filter_epoch) &&
      Dropped(epochs.SyscallsOf(call.peer.filter_epoch), epochs.SyscallsOf(reply.epoch)).empty()) {
    reply.filter.reset();
  }
  return reply;
}

}  // namespace

Routes LaunchRoutes() { return {Query(protocol::kLaunch, Action::kControl, PrepareLaunch)}; }

}  // namespace capfence
