#include "api/route.h"

#include <boost/json/serialize.hpp>

#include "protocol/common.h"

namespace capfence {

const Routes& AllRoutes() {
  static const Routes kAll = [] {
    Routes all;
    for (const auto table : {StatusRoutes, AuditRoutes, KeyRoutes, PolicyRoutes, DiffRoutes,
                             SandboxRoutes, LaunchRoutes, VsockRoutes, TapRoutes, ContainerRoutes,
                             CapabilityRoutes, RequestRoutes, SecretRoutes, FleetRoutes}) {
      std::ranges::move(table(), std::back_inserter(all));
    }
    return all;
  }();
  return kAll;
}

Result<AnyReply> CommitAndRender(const Call& call, const Committing& commit, const Render& render) {
  AnyReply reply;
  Requester by{call.actor, call.idempotency};
  if (by.idempotency) {
    by.idempotency->render = [&](const Change& change) {
      return boost::json::serialize(reply.object = WithPaused(render(change), change));
    };
  }
  CF_ASSIGN(const Change change, commit(by));
  if (!by.idempotency) reply.object = WithPaused(render(change), change);
  return reply;
}

boost::json::object WithPaused(boost::json::object reply, const Change& change) {
  std::vector<protocol::PausedProcess> paused;
  paused.reserve(change.paused.size());
  for (const auto& [pid, sandbox] : change.paused)
    paused.push_back({static_cast<uint64_t>(pid), sandbox});
  if (!paused.empty()) reply["paused"] = protocol::ValueOf(paused);
  return reply;
}

}  // namespace capfence
