#include "controller/services/sandboxes.h"

#include <spdlog/spdlog.h>

#include "base/deadline.h"
#include "controller/host/base_profile.h"
#include "controller/host/protected_paths.h"

namespace capfence {

Result<Change> SandboxService::Create(const Requester& by, NewSandbox request,
                                      const HostOptions& options) {
  cleanup_.ForgetOldestDead();
  if (request.parent != nullptr) cleanup_.ForgetEmptySandboxes();
  if (options.private_net) CF_TRY(Authorize(by.actor, Action::kMakeNetwork, ActionTarget::Any()));
  CF_TRY(AddPaths(by.actor, request, options));
  const SandboxId id = graph_.next_sandbox_id();
  Result<Change> committed = ProvideAndCommit(by, request, options);
  if (graph_.KnownSandbox(id) != nullptr) return committed;  // Its destroy takes these back.
  resources_.processes.Unwatch(id);
  resources_.scratch.Remove(request.scratch);
  if (options.private_net) resources_.networks.Remove(id);
  if (request.resources.any()) resources_.cgroups.Remove(id);
  return committed;
}

// The base profile, and what stays read-only in a tree that may be written. A child's grants are
// delegated from its parent's, which have those exceptions already.
Result<> SandboxService::AddPaths(const Principal& actor, NewSandbox& request,
                                  const HostOptions& options) const {
  request.terms.resolve = LinkFollowerFor(actor);
  if (options.base && request.parent != nullptr) {
    request.base = BaseFrom(graph_, *request.parent, BootNow());
  } else if (options.base) {
    CF_ASSIGN(request.base,
              WithDeadline("find the files of base",
                           []() -> Result<std::vector<Grant>> { return BaseProfile(); }));
  }
  for (const Scope& path : options.read_only) {
    CF_TRY(AddResolved(path, Use::kExclude, request.terms.resolve, request.read_only));
  }
  if (request.parent != nullptr || options.trees.empty()) return {};
  CF_ASSIGN(const ProtectedPaths found,
            WithDeadline("search the trees of read_write for repositories",
                         [trees = options.trees] { return FindProtectedPaths(trees); }));
  request.read_only.insert(request.read_only.end(), found.paths.begin(), found.paths.end());
  request.unsearched = found.unsearched;
  request.read_only_names = found.names;
  return {};
}

Result<Change> SandboxService::ProvideAndCommit(const Requester& by, NewSandbox& request,
                                                const HostOptions& options) {
  const SandboxId id = graph_.next_sandbox_id();
  if (options.scratch) CF_TRY(resources_.scratch.Provide(request, options.owner));
  if (options.private_net) {
    CF_ASSIGN(request.network, resources_.networks.Make(id));
  }
  CF_ASSIGN(Change change, PlanCreate(graph_, by.actor, request, BootNow()));
  if (request.resources.any()) CF_TRY(resources_.cgroups.Make(id, request.resources));
  if (request.ends_with) CF_TRY(resources_.processes.Watch(id, *request.ends_with));
  return committer_.Commit(std::move(change), by.idempotency);
}

void SandboxService::DestroyEnded() {
  Selected ended;
  for (const SandboxId id : resources_.processes.Ended())
    ended.push_back(&graph_.sandboxes().at(id));
  if (ended.empty()) return;
  const auto destroyed =
      committer_.Commit(PlanDestroy(graph_, Principal::Daemon(), ended), std::nullopt);
  if (!destroyed) {
    spdlog::error("cannot end sandbox {} yet: {}", ended.front()->name, destroyed.error().detail);
  }
}

}  // namespace capfence
