#include "controller/services/sandboxes.h"

#include <spdlog/spdlog.h>

#include "base/deadline.h"
#include "controller/host/base_profile.h"

namespace capfence {

Result<Change> SandboxService::Create(const Requester& by, NewSandbox request,
                                      const HostOptions& options) {
  cleanup_.ForgetOldestDead();
  if (!May(by.actor, Action::kAdminister)) cleanup_.ForgetEmptySandboxes();
  if (options.private_net) CF_TRY(Authorize(by.actor, Action::kMakeNetwork, ActionTarget::Any()));
  request.terms.resolve = ExceptIn(request.exact_paths, LinkFollowerFor(by.actor));
  if (options.base) CF_TRY(AddBase(request));
  CF_TRY(ProtectTrees(by.actor, options.trees, request));
  const SandboxId id = graph_.next_sandbox_id();
  Result<Change> committed = ProvideAndCommit(by, request, options);
  if (graph_.KnownSandbox(id) != nullptr) return committed;  // Its destroy takes these back.
  resources_.processes.Unwatch(id);
  resources_.scratch.Remove(request.scratch, by.actor.owner());
  if (options.private_net) resources_.networks.Remove(id);
  if (request.resources.any()) resources_.cgroups.Remove(id);
  return committed;
}

Result<> SandboxService::AddBase(NewSandbox& request) const {
  if (request.giver != nullptr) {
    request.base = BaseFrom(graph_, *request.giver, BootNow());
    return {};
  }
  CF_ASSIGN(request.base, WithDeadline("find the files of base",
                                       [nested = request.nested]() -> Result<std::vector<Grant>> {
                                         return BaseProfile(nested);
                                       }));
  return {};
}

// A user can join only a network that belongs to a user namespace of their own. If the daemon made
// one, they would have it on a host that allows them none.
Result<uint64_t> SandboxService::ProvideNetwork(const Principal& actor,
                                                const HostOptions& options) const {
  const SandboxId id = graph_.next_sandbox_id();
  if (!actor.is_user()) return resources_.networks.Make(id);
  CF_ASSIGN(const uint64_t network,
            resources_.networks.Adopt(id, options.network_of, actor.owner()));
  if (std::ranges::count(graph_.LiveSandboxes(), network, &Sandbox::network) == 0) return network;
  return Fail(Code::kBadRequest, "that network namespace is another sandbox's");
}

Result<Change> SandboxService::ProvideAndCommit(const Requester& by, NewSandbox& request,
                                                const HostOptions& options) {
  const SandboxId id = graph_.next_sandbox_id();
  if (options.scratch)
    CF_TRY(resources_.scratch.Provide(request, options.owner, options.sees_scratch_dir));
  if (options.private_net) {
    CF_ASSIGN(request.network, ProvideNetwork(by.actor, options));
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
