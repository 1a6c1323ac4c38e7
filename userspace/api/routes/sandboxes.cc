#include "api/route.h"
#include "api/views.h"
#include "controller/denials/check.h"

namespace capfence {
namespace {

// Where the epoch lets nothing run, the paths are still of use for data.
Result<std::vector<Scope>> AddPaths(const std::vector<std::string>& paths, bool writable,
                                    NewSandbox& request) {
  CF_ASSIGN(std::vector<Scope> scopes, ParseScopes(Class::kFsRead, paths, Use::kAllow, {}));
  for (const Scope& scope : scopes) {
    request.grants.push_back({Class::kFsRead, scope});
    if (writable) request.grants.push_back({Class::kFsWrite, scope});
    request.implied.push_back({Class::kFsExec, scope});
  }
  return scopes;
}

Result<uint64_t> QuotaOf(std::string_view name, std::optional<uint64_t> value,
                         const protocol::Values& range) {
  if (!value || (*value >= range.least && *value <= range.most)) return value.value_or(0);
  return Fail(Code::kBadRequest, "\"{}\" is from {} to {}", name, range.least, range.most);
}

Result<NewSandbox> NewSandboxOf(const Call& call, const protocol::CreateRequest& request,
                                HostOptions& options) {
  const Sandbox* parent = call.graph.LiveSandbox(call.actor.sandbox());
  NewSandbox made{.name = request.name,
                  .group = request.group.value_or(parent != nullptr ? parent->group
                                                                    : std::string(kDefaultGroup)),
                  .epoch = request.epoch,
                  .profiles = request.profiles,
                  .secrets = request.secrets,
                  .parent = parent,
                  .learning = request.learn};
  if (parent != nullptr && !made.epoch) made.epoch = parent->epoch;
  ResourceLimits& quotas = made.resources;
  CF_ASSIGN(quotas.tasks, QuotaOf("max_tasks", request.max_tasks, protocol::kTaskQuotas));
  CF_ASSIGN(quotas.memory_bytes,
            QuotaOf("max_memory_bytes", request.max_memory_bytes, protocol::kMemoryQuotas));
  CF_ASSIGN(quotas.millicpus,
            QuotaOf("max_millicpus", request.max_millicpus, protocol::kCpuQuotas));
  CF_ASSIGN(made.terms, TermsOf(request));
  CF_TRY(CheckGrantCount(
      call.graph.limits(),
      request.grants.size() + request.read_only.size() + request.read_write.size(), made.terms));
  for (const std::string& text : request.grants) {
    CF_ASSIGN(made.grants.emplace_back(), ParseGrant(text));
  }
  CF_ASSIGN(options.read_only, AddPaths(request.read_only, false, made));
  CF_ASSIGN(options.trees, AddPaths(request.read_write, true, made));
  if (!request.ends_with_caller) return made;
  CF_ASSIGN(made.ends_with, IdentifyProcess(call.peer.pid));
  return made;
}

Reply<protocol::CreatedSandbox> CreateSandbox(const Call& call,
                                              const protocol::CreateRequest& request) {
  HostOptions options{
      request.base, request.scratch, {call.peer.uid, call.peer.gid}, request.private_net};
  CF_ASSIGN(NewSandbox made, NewSandboxOf(call, request, options));
  const auto render = [&](const Change& change) {
    Viewer viewer(call.controller.state, &change);
    std::vector<const Capability*> capabilities;
    capabilities.reserve(change.minted.size());
    for (const Capability& capability : change.minted) capabilities.push_back(&capability);
    return protocol::CreatedSandbox{viewer.View(change.sandboxes.front()),
                                    viewer.View(std::move(capabilities)), change.fence};
  };
  return Commit(call, render, [&](const Requester& by) {
    return call.controller.sandboxes.Create(by, std::move(made), options);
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
          Query(protocol::kCheck, Action::kAdminister, Check),
          UrgentCommand(protocol::kDestroy, Action::kControl, RestrictSelected<kDestroy>),
          UrgentCommand(protocol::kSuspend, Action::kAdminister, RestrictSelected<kSuspend>),
          Command(protocol::kResume, Action::kAdminister, Resume),
          Command(protocol::kRebind, Action::kAdminister, Rebind)};
}

}  // namespace capfence
