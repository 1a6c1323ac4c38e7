#include "protocol/secrets.h"

#include "api/route.h"
#include "base/encoding.h"
#include "base/text.h"
#include "base/trust_files.h"

namespace capfence {
namespace {

protocol::Secret ViewOf(const Call& call, const Secret& secret) {
  return {May(call.actor, Action::kAdminister) ? secret.key() : secret.name,
          FormatScopes(secret.hosts),
          secret.variable,
          secret.prefix,
          secret.version,
          secret.changed_at,
          call.controller.state.vault.Open(secret).has_value(),
          secret.owner != 0 ? protocol::Omittable<uint64_t>(secret.owner) : std::nullopt,
          secret.ends_with.has_value()};
}

Reply<protocol::SecretList> ListSecrets(const Call& call, const protocol::Empty&) {
  protocol::SecretList list;
  if (May(call.actor, Action::kOwn)) {
    for (const auto& [key, secret] : call.graph.secrets()) {
      if (!call.actor.is_user() || secret.owner == call.actor.owner())
        list.secrets.push_back(ViewOf(call, secret));
    }
  } else if (const Sandbox* own = call.graph.LiveSandbox(call.actor.sandbox())) {
    for (const Secret* secret : SecretsOf(call.graph, *own, Holding::kLive, BootNow()))
      list.secrets.push_back(ViewOf(call, *secret));
  }
  return list;
}

Reply<protocol::ChangedSecret> CommitSecret(const Call& call, const Committing& commit) {
  const auto render = [&](const Change& change) {
    return protocol::ChangedSecret{ViewOf(call, *change.secret), change.fence};
  };
  return Commit(call, render, commit);
}

Reply<protocol::ChangedSecret> AddSecret(const Call& call, const protocol::NewSecret& request) {
  NewSecret secret{request.name, request.hosts, request.env, request.value};
  if (request.ends_with_caller) {
    CF_ASSIGN(secret.ends_with, IdentifyProcess(call.peer.pid));
  }
  return CommitSecret(call,
                      [&](const Requester& by) { return call.controller.secrets.Add(by, secret); });
}

Reply<protocol::ChangedSecret> RotateSecret(const Call& call,
                                            const protocol::SecretValue& request) {
  return CommitSecret(call, [&](const Requester& by) {
    return call.controller.secrets.Rotate(by, request.name, request.value);
  });
}

Reply<protocol::RemovedSecret> RemoveSecret(const Call& call, const protocol::SecretName& request) {
  const auto render = [&](const Change& change) {
    return protocol::RemovedSecret{{change.fence}, request.name, change.revoked.size()};
  };
  return Commit(call, render, [&](const Requester& by) {
    return call.controller.secrets.Remove(by, request.name);
  });
}

Reply<protocol::Environment> GetEnvironment(const Call& call,
                                            const protocol::EnvironmentQuery& query) {
  const Sandbox* sandbox = call.graph.LiveSandbox(call.actor.sandbox());
  if (query.sandbox) {
    CF_ASSIGN(sandbox, FindSandbox(call.graph, call.actor, *query.sandbox));
  }
  if (sandbox == nullptr) return Fail(Code::kBadRequest, "name a sandbox, or ask from inside one");
  CF_ASSIGN(SecretEnvironment secrets, call.controller.secrets.EnvironmentOf(*sandbox));
  protocol::Environment reply{std::move(secrets.placeholders)};
  if (secrets.trust_folder.empty()) return reply;
  reply.trust_dir = Escape(secrets.trust_folder);
  if (!query.files) return reply;
  for (const char* file : kTrustFiles) {
    CF_ASSIGN(const std::string bytes, ReadFile(fmt::format("{}/{}", secrets.trust_folder, file)));
    reply.files[file] = EncodeBase64Url(bytes);
  }
  return reply;
}

}  // namespace

Routes SecretRoutes() {
  return {Query(protocol::kListSecrets, Action::kSee, ListSecrets),
          Command(protocol::kAddSecret, Action::kOwn, AddSecret),
          Command(protocol::kRotateSecret, Action::kOwn, RotateSecret),
          Command(protocol::kRemoveSecret, Action::kOwn, RemoveSecret),
          Query(protocol::kGetEnvironment, Action::kSee, GetEnvironment)};
}

}  // namespace capfence
