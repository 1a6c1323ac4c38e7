#include "controller/services/policy.h"

#include "policy/filter.h"
#include "policy/parser.h"

namespace capfence {
namespace {

// Follows the symlinks of a policy, and notes in the epoch where each led.
LinkFollower FollowAndNote(Epoch& epoch) {
  return [&epoch](const std::string& path) -> Result<std::string> {
    CF_ASSIGN(const std::string place, FollowLinkInTime(path));
    return place == path ? path : epoch.resolved_paths.emplace(path, place).first->second;
  };
}

}  // namespace

Result<Epoch> PolicyService::Read(PolicyFile file) const {
  const Limits& limits = state_.graph.limits();
  Epoch epoch{.text = std::move(file.text), .published_at = FormatTime(BootNow())};
  const ParseOptions options{std::move(file.name), limits.policy_bytes, limits.policy_rules,
                             FollowAndNote(epoch)};
  CF_ASSIGN(epoch.policy, ParsePolicy(epoch.text, options));
  return epoch;
}

Result<Change> PolicyService::Plan(const Principal& actor, PolicyFile file,
                                   const Publication& request) {
  CF_TRY(Authorize(actor, Action::kAdminister, ActionTarget::Any()));
  CF_ASSIGN(Epoch epoch, Read(std::move(file)));
  CF_TRY(FilterOf(epoch));
  return PlanPublish(state_.graph, actor, std::move(epoch), request);
}

Result<Change> PolicyService::Publish(const Requester& by, PolicyFile file,
                                      const Publication& request, bool keep_filters) {
  CF_ASSIGN(Change change, Plan(by.actor, std::move(file), request));
  return CommitMove(std::move(change), by.idempotency, keep_filters);
}

Result<> PolicyService::Try(PolicyFile file, Publication request, bool keep_filters) {
  request.number = request.if_latest = std::nullopt;
  CF_ASSIGN(const Change change, Plan(Principal::Daemon(), std::move(file), request));
  return keep_filters ? Result<>() : CheckFiltersInUse(change);
}

// Each host follows its own symlinks. The quotas were those of the host that published it. If a
// link can't be followed, a `deny` would miss its target: the host then waits, and so loses its
// lease.
Result<Change> PolicyService::Adopt(Epoch epoch, bool apply, const std::string& host) {
  CF_ASSIGN(epoch.policy,
            ParsePublishedPolicy(epoch.text, epoch.number, epoch.deny_reach, FollowAndNote(epoch)));
  CF_TRY(FilterOf(epoch));
  Change change = PlanAdopt(state_.graph, std::move(epoch), apply);
  change.facts.push_back({"host", host});
  return CommitMove(std::move(change), std::nullopt, true);
}

Result<Change> PolicyService::Rebind(const Requester& by, const Selection& selection,
                                     std::optional<EpochNumber> epoch, bool keep_filters) {
  CF_TRY(Authorize(by.actor, Action::kAdminister, ActionTarget::Any()));
  CF_ASSIGN(const Selected sandboxes, Select(state_.graph, by.actor, selection));
  CF_ASSIGN(Change change, PlanRebind(state_.graph, by.actor, sandboxes, epoch));
  return CommitMove(std::move(change), by.idempotency, keep_filters);
}

Result<const std::string*> PolicyService::FilterOf(const Epoch& epoch) {
  auto known = filters_.find(epoch.policy.syscalls);
  if (known == filters_.end()) {
    constexpr size_t kFiltersKept = 16;
    if (filters_.size() >= kFiltersKept) filters_.clear();
    CF_ASSIGN(std::string filter, CompileFilter(epoch.policy.syscalls));
    known = filters_.emplace(epoch.policy.syscalls, std::move(filter)).first;
  }
  return &known->second;
}

Result<> PolicyService::CheckFiltersInUse(const Change& move) const {
  if (!MayOutdateFilters(state_.graph, move)) return {};
  CF_ASSIGN(const auto tasks, kernel_.ListTasks());
  FiltersInUse filters;
  for (const TaggedTask& task : tasks) filters[task.sandbox].insert(task.filter_epoch);
  return CheckFilters(state_.graph, move, filters);
}

// A launcher may hold an old filter and not have entered yet. Raising launch_epoch before the tasks
// are listed sends it back for a new one.
Result<Change> PolicyService::CommitMove(Change move,
                                         const std::optional<IdempotentRequest>& request,
                                         bool keep_filters) {
  const Graph& graph = state_.graph;
  std::map<EpochNumber, bool> drops_calls;
  std::vector<std::pair<__u64*, EpochNumber>> raised;
  for (const Sandbox& sandbox : move.sandboxes) {
    const auto [known, is_new] = drops_calls.try_emplace(graph.sandboxes().at(sandbox.id).epoch);
    if (is_new) {
      known->second = !Dropped(graph.epochs().SyscallsOf(known->first),
                               EpochAfter(graph, move, sandbox).policy.syscalls)
                           .empty();
    }
    if (!known->second) continue;
    __u64& launch_epoch = state_.CountersOf(sandbox).launch_epoch;
    const std::lock_guard lock(graph.mutex());  // A destroy sets it to kNever, for good.
    if (launch_epoch == kNever) continue;
    raised.emplace_back(&launch_epoch, launch_epoch);
    AtomicStore(launch_epoch, sandbox.epoch);
  }
  const Result<> checked = keep_filters ? Result<>() : CheckFiltersInUse(move);
  Result<Change> committed =
      checked.and_then([&] { return committer_.Commit(std::move(move), request); });
  if (committed) return committed;
  for (const auto& [launch_epoch, before] : raised) {
    const std::lock_guard lock(graph.mutex());
    if (*launch_epoch != kNever) AtomicStore(*launch_epoch, before);
  }
  return committed;
}

}  // namespace capfence
