#include "api/grants.h"
#include "api/route.h"
#include "api/views.h"
#include "base/text.h"
#include "controller/denials/check.h"

namespace capfence {
namespace {

Result<uint64_t> QuotaOf(std::string_view name, std::optional<uint64_t> value,
                         const protocol::Values& range) {
  if (!value || (*value >= range.least && *value <= range.most)) return value.value_or(0);
  return Fail(Code::kBadRequest, "\"{}\" is from {} to {}", name, range.least, range.most);
}

Result<NewSandbox> NewSandboxOf(const Call& call, const protocol::CreateRequest& request) {
  NewSandbox made;
  made.giver = call.graph.LiveSandbox(call.actor.sandbox());
  made.name = request.name;
  made.group = request.group;
  made.epoch = request.epoch;
  made.learning = request.learn;
  made.nested = request.nested;
  if (request.home) {
    if (!request.scratch) return Fail(Code::kBadRequest, "home takes scratch");
    CF_ASSIGN(made.home, MakePathScope(Unescape(*request.home)).map(&PathScope::path));
  }
  ResourceLimits& quotas = made.resources;
  CF_ASSIGN(quotas.tasks, QuotaOf("max_tasks", request.max_tasks, protocol::kTaskQuotas));
  CF_ASSIGN(quotas.memory_bytes,
            QuotaOf("max_memory_bytes", request.max_memory_bytes, protocol::kMemoryQuotas));
  CF_ASSIGN(quotas.millicpus,
            QuotaOf("max_millicpus", request.max_millicpus, protocol::kCpuQuotas));
  if (!request.ends_with_caller) return made;
  CF_ASSIGN(made.ends_with, IdentifyProcess(call.peer.pid));
  return made;
}

Reply<protocol::CreatedSandbox> CreateSandbox(const Call& call,
                                              const protocol::CreateRequest& request) {
  // The broker would take it to the host's network, which the caller is not in.
  if (request.private_net && call.peer.user && !call.peer.user->in_host_network)
    return Fail(Code::kForbidden, "a user makes a private network only from the host's own");
  HostOptions options{request.base,
                      request.scratch,
                      {call.peer.uid, call.peer.gid},
                      request.private_net,
                      static_cast<int>(std::min<uint64_t>(request.network_of.value_or(0), INT_MAX)),
                      !request.scratch || call.actor.is_agent() ||
                          call.controller.resources.scratch.IsSeenBy(call.peer.pid)};
  CF_ASSIGN(NewSandbox made, NewSandboxOf(call, request));
  CF_ASSIGN(options.trees, ReadGrants(call.graph.limits(), request, made));
  const auto render = [&](const Change& change) {
    Viewer viewer(call.controller.state, &change);
    return protocol::CreatedSandbox{viewer.View(change.sandboxes.front()), viewer.ViewMinted(),
                                    change.fence};
  };
  return Commit(call, render, [&](const Requester& by) {
    return call.controller.sandboxes.Create(by, std::move(made), options);
  });
}

Reply<protocol::Granted> GrantTo(const Call& call, const protocol::GrantRequest& request) {
  GrantSet grants;
  CF_ASSIGN(const Trees trees, ReadGrants(call.graph.limits(), request, grants));
  const auto render = [&](const Change& change) {
    return protocol::Granted{Viewer(call.controller.state, &change).ViewMinted(), change.fence};
  };
  return Commit(call, render, [&](const Requester& by) {
    return call.controller.capabilities.Grant(by, request.name, std::move(grants), trees);
  });
}

Reply<protocol::SandboxList> GetSandboxes(const Call& call, const protocol::SandboxQuery& query) {
  const Viewer viewer(call.controller.state);
  protocol::SandboxList list;
  for (const Sandbox* sandbox : ListSandboxes(call.graph, call.actor)) {
    if (!query.group || sandbox->group == *query.group)
      list.sandboxes.push_back(viewer.View(*sandbox));
  }
  return list;
}

Reply<protocol::SandboxDetails> GetSandbox(const Call& call, const protocol::ByName& request) {
  CF_ASSIGN(const Sandbox* sandbox, FindSandbox(call.graph, call.actor, request.name));
  call.controller.cleanup.SweepLosses();  // `exec` asks this before it gives the terminal back.
  CF_ASSIGN(const auto tasks, call.controller.kernel.ListTasks());
  Viewer viewer(call.controller.state);
  protocol::SandboxDetails details{viewer.View(*sandbox),
                                   viewer.View(call.graph.HeldBy(sandbox->id))};
  for (const TaggedTask& task : tasks) {
    if (task.sandbox != sandbox->id) continue;
    details.filter_epoch = std::min(details.filter_epoch.value_or(kNever), task.filter_epoch);
    details.unenforced_tasks += task.enforced ? 0 : 1;
  }
  return details;
}

Reply<protocol::Verdict> Check(const Call& call, const protocol::CheckRequest& request) {
  CF_ASSIGN(const Class cls, ParseClass(request.cls));
  CF_ASSIGN(const Sandbox* sandbox, FindSandbox(call.graph, call.actor, request.name));
  CF_ASSIGN(
      const Prediction prediction,
      PredictVerdict(call.controller.state, call.controller.kernel, *sandbox, cls, request.object));
  const Verdict& verdict = prediction.verdict;
  return protocol::Verdict{.allowed = verdict.allowed(),
                           .sandbox = sandbox->name,
                           .cls = std::string(NameOf(verdict.cls)),
                           .object = OrNull(FormatScope(prediction.object)),
                           .errno_name = OrNull(ErrnoNameFor(verdict.reason)),
                           .reason = OrNull(NameOf(verdict.reason)),
                           .capability = IdOrNull(verdict.capability),
                           .grantable = verdict.grantable,
                           .epoch = sandbox->epoch,
                           .fence = call.graph.fence()};
}

protocol::Outcome OutcomeOf(const Change& change) {
  protocol::Outcome outcome{{{change.fence}}, {}, change.revoked.size()};
  for (const Sandbox& sandbox : change.sandboxes) outcome.sandboxes.push_back(sandbox.name);
  return outcome;
}

template <Restriction::Kind kKind>
Result<Restricting<protocol::Outcome>> RestrictSelected(const protocol::Selection& request) {
  return {{{.kind = kKind, .selection = {request.names, request.group}}, OutcomeOf}};
}

Result<Restricting<protocol::Outcome>> DeleteSandbox(const protocol::ByName& request) {
  return RestrictSelected<Restriction::Kind::kDestroy>({{request.name}});
}

Reply<protocol::Outcome> Resume(const Call& call, const protocol::Selection& request) {
  CF_ASSIGN(const Selected sandboxes,
            Select(call.graph, call.actor, {request.names, request.group}));
  CF_ASSIGN(Change plan, PlanSuspension(call.graph, call.actor, sandboxes, ChangeKind::kResume));
  return CommitPlan(call, OutcomeOf, std::move(plan));
}

Reply<protocol::Rebound> Rebind(const Call& call, const protocol::RebindRequest& request) {
  const auto render = [](const Change& change) {
    return protocol::Rebound{
        {change.fence}, OutcomeOf(change).sandboxes, change.sandboxes.front().epoch};
  };
  return Commit(call, render, [&](const Requester& by) {
    return call.controller.policy.Rebind(by, {request.names, request.group}, request.epoch,
                                         request.keep_filters);
  });
}

}  // namespace

Routes SandboxRoutes() {
  using enum Restriction::Kind;
  return {Query(protocol::kListSandboxes, Action::kSee, GetSandboxes),
          Command(protocol::kCreateSandbox, Action::kCreateSandbox, CreateSandbox),
          Query(protocol::kGetSandbox, Action::kSee, GetSandbox),
          UrgentCommand(protocol::kDeleteSandbox, Action::kControl, DeleteSandbox),
          Command(protocol::kGrant, Action::kControl, GrantTo),
          Query(protocol::kCheck, Action::kAdminister, Check),
          UrgentCommand(protocol::kDestroy, Action::kControl, RestrictSelected<kDestroy>),
          UrgentCommand(protocol::kSuspend, Action::kOwn, RestrictSelected<kSuspend>),
          Command(protocol::kResume, Action::kOwn, Resume),
          Command(protocol::kRebind, Action::kAdminister, Rebind)};
}

}  // namespace capfence
