#include "controller/services/secrets.h"

#include <csignal>

#include "graph/family.h"
#include "kernel/tasks.h"

namespace capfence {

Result<Change> SecretService::Add(const Requester& by, const NewSecret& request) {
  return Commit(by, PlanAddSecret(state_.graph, state_.vault, by.actor, request, BootNow()));
}

Result<Change> SecretService::Rotate(const Requester& by, std::string_view name,
                                     std::string_view value) {
  return Commit(by, PlanRotateSecret(state_.graph, state_.vault, by.actor, name, value, BootNow()));
}

Result<Change> SecretService::Remove(const Requester& by, std::string_view name) {
  return Commit(by, PlanRemoveSecret(state_.graph, by.actor, name));
}

void SecretService::RemoveEnded() {
  std::vector<std::string> ended;
  for (const auto& [key, secret] : state_.graph.secrets()) {
    if (!secret.ends_with) continue;
    const Result<ProcessId> process = IdentifyProcess(secret.ends_with->pid);
    const bool is_gone = !process && kill(secret.ends_with->pid, 0) != 0;
    if (is_gone || (process && process->start_ticks != secret.ends_with->start_ticks))
      ended.push_back(key);
  }
  for (const std::string& key : ended) std::ignore = Remove({Principal::Daemon()}, key);
}

Result<Change> SecretService::Commit(const Requester& by, Result<Change> plan) {
  CF_TRY(Authorize(by.actor, Action::kOwn, ActionTarget::Any()));
  CF_ASSIGN(Change change, std::move(plan));
  if (change.secret) CF_TRY(state_.secrets_key.KeepFile());
  CF_ASSIGN(change, committer_.Commit(std::move(change), by.idempotency));
  if (change.kind != ChangeKind::kRotateSecret) host_names_.NoteSecrets();
  return change;
}

Result<SecretEnvironment> SecretService::EnvironmentOf(const Sandbox& sandbox) {
  const Graph& graph = state_.graph;
  SecretEnvironment environment;
  if (!NeedsAuthority(graph, sandbox)) return environment;
  for (const Secret* secret : SecretsOf(graph, sandbox, Holding::kLive, BootNow()))
    environment.placeholders.emplace(secret->variable,
                                     state_.vault.PlaceholderOf(*secret, sandbox.id));
  CF_TRY(state_.remake_folders());
  CF_ASSIGN(environment.trust_folder, authorities_.TrustFolderOf(RootOf(graph, sandbox).id));
  return environment;
}

}  // namespace capfence
