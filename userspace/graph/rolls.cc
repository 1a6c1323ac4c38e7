#include "graph/rolls.h"

#include <algorithm>

namespace capfence {
namespace {

// The largest integer that every JSON reader holds exactly.
constexpr EpochNumber kLastEpoch = (EpochNumber{1} << 53) - 1;

Result<> CheckNoneGoStale(const Graph& graph, const Epoch& epoch) {
  const std::vector<std::string> names = WouldGoStale(graph, epoch.policy);
  if (names.empty()) return {};
  return MakeFailure(Code::kForceRequired,
                     fmt::format("the first sandbox bound to epoch {} would make a class stale for "
                                 "{}: use `policy apply` to move them too, or --force",
                                 epoch.number, ListNames(names)),
                     {{"sandboxes", names}});
}

void AddRebinding(const Graph& graph, const Selected& sandboxes, EpochNumber target,
                  Change& change) {
  for (const Sandbox* sandbox : sandboxes) {
    change.sandboxes.push_back(*sandbox);
    change.sandboxes.back().epoch = target;
  }
  if (!sandboxes.empty() && !graph.epochs().WasBound(target)) change.first_binding = target;
  change.facts = FactsOf(change.sandboxes);
  Extend(change.facts, {{"epoch", target}});
}

// Whether no sandbox gains by moving to `policy`, and neither would a new one.
bool OnlyRestricts(const Graph& graph, const Selected& moved, const Policy& policy) {
  std::set<std::pair<EpochNumber, std::string_view>> before;
  for (const Sandbox* sandbox : moved) before.emplace(sandbox->epoch, sandbox->group);
  const Epoch& latest = graph.epochs().Latest();
  before.emplace(latest.number, "");
  for (const Policy* one : {&latest.policy, &policy}) {
    for (const auto& [group, ceiling] : one->groups) before.emplace(latest.number, group);
  }
  std::set<std::pair<const Ceiling*, const Ceiling*>> pairs;
  for (const auto& [epoch, group] : before) {
    pairs.emplace(&policy.CeilingFor(group), &graph.epochs().CeilingOf(epoch, group));
  }
  return Dropped(policy.syscalls, latest.policy.syscalls).empty() &&
         std::ranges::all_of(
             pairs, [](const auto& pair) { return Narrowed(*pair.first, *pair.second).none(); });
}

// Publishes `epoch`, and with `apply` moves every sandbox of an earlier epoch to it.
Change PublishChange(const Graph& graph, const Principal& actor, Epoch epoch, bool apply) {
  Change change = graph.NewChange(apply ? ChangeKind::kApply : ChangeKind::kPublish, actor);
  Selected moved = apply ? graph.LiveSandboxes() : Selected();
  std::erase_if(moved, [&](const Sandbox* one) { return one->epoch > epoch.number; });
  AddRebinding(graph, moved, epoch.number, change);
  // Even with nobody to move, since users' sandboxes start only under an epoch that is bound.
  if (apply) change.first_binding = epoch.number;
  change.only_restricts = OnlyRestricts(graph, moved, epoch.policy);
  change.published = std::make_shared<const Epoch>(std::move(epoch));
  return change;
}

Result<> CheckCanStart(const Epoch& epoch) {
  const std::optional<std::string> missing = WhyNothingStarts(epoch.policy);
  if (!missing) return {};
  return Fail(Code::kForceRequired,
              "no command could start under this policy, since {}: a policy replaces the last one "
              "whole, so start from `capfence policy show`, or use --force",
              *missing);
}

}  // namespace

std::vector<std::string> WouldGoStale(const Graph& graph, const Policy& policy) {
  std::map<std::pair<EpochNumber, std::string>, bool> goes_stale;
  std::vector<std::string> names;
  for (const Sandbox* sandbox : graph.LiveSandboxes()) {
    const auto& [epoch, group] = std::tie(sandbox->epoch, sandbox->group);
    const auto [known, is_new] = goes_stale.try_emplace({epoch, group});
    if (is_new) {
      const ClassSet narrowed =
          Narrowed(graph.epochs().CeilingOf(epoch, group), policy.CeilingFor(group));
      known->second = (narrowed & ~graph.epochs().Stale(epoch, group)).any();
    }
    if (known->second) names.push_back(sandbox->name);
  }
  return names;
}

Result<EpochNumber> ChooseNumber(EpochNumber latest, const Publication& request) {
  if (request.if_latest && *request.if_latest != latest) {
    return MakeFailure(Code::kEpochChanged,
                       fmt::format("the latest epoch is {}, not {}", latest, *request.if_latest),
                       {{"epoch", latest}});
  }
  const EpochNumber number = request.number.value_or(latest + 1);
  if (number <= latest) {
    return MakeFailure(Code::kEpochNotLater,
                       fmt::format("epoch {} is not later than epoch {}: numbers only rise, so a "
                                   "rollback is a new epoch",
                                   number, latest),
                       {{"epoch", latest}});
  }
  if (number > kLastEpoch) return Fail(Code::kLimit, "epoch numbers end at {}", kLastEpoch);
  return number;
}

Result<Change> PlanPublish(const Graph& graph, const Principal& actor, Epoch epoch,
                           const Publication& request) {
  CF_ASSIGN(epoch.number, ChooseNumber(graph.epochs().Latest().number, request));
  if (!request.force) CF_TRY(CheckCanStart(epoch));
  if (!request.apply && !request.force) CF_TRY(CheckNoneGoStale(graph, epoch));
  return PublishChange(graph, actor, std::move(epoch), request.apply);
}

Change PlanAdopt(const Graph& graph, Epoch epoch, bool apply) {
  return PublishChange(graph, Principal::Daemon(), std::move(epoch), apply);
}

Change PlanBinding(const Graph& graph, EpochNumber number) {
  Change change = graph.NewChange(ChangeKind::kMarkBound, Principal::Daemon());
  change.only_restricts = true;
  change.first_binding = number;
  change.facts = {{"epoch", number}};
  return change;
}

Result<Change> PlanRebind(const Graph& graph, const Principal& actor, const Selected& sandboxes,
                          std::optional<EpochNumber> target) {
  const EpochNumber number = target.value_or(graph.epochs().Latest().number);
  CF_TRY(graph.epochs().Find(number));
  for (const Sandbox* sandbox : sandboxes) {
    if (sandbox->epoch > number) {
      return Fail(Code::kEpochNotLater, "sandbox {} is bound to epoch {}, and cannot go back to {}",
                  sandbox->name, sandbox->epoch, number);
    }
  }
  Change change = graph.NewChange(ChangeKind::kRebind, actor);
  AddRebinding(graph, sandboxes, number, change);
  change.only_restricts = OnlyRestricts(graph, sandboxes, graph.epochs().At(number).policy);
  return change;
}

const Epoch& EpochAfter(const Graph& graph, const Change& change, const Sandbox& sandbox) {
  if (change.published && change.published->number == sandbox.epoch) return *change.published;
  return graph.epochs().At(sandbox.epoch);
}

bool MayOutdateFilters(const Graph& graph, const Change& move) {
  if (move.sandboxes.empty()) return false;
  const Epoch& target = EpochAfter(graph, move, move.sandboxes.front());
  return std::ranges::any_of(graph.epochs().BoundSyscalls(), [&](const auto& call) {
    return call.second < target.number && !target.policy.syscalls.contains(call.first);
  });
}

Result<> CheckFilters(const Graph& graph, const Change& move, const FiltersInUse& filters) {
  std::map<EpochNumber, std::vector<std::string>> dropped_since;
  std::set<std::string> syscalls;
  std::vector<std::string> names;
  for (const Sandbox& sandbox : move.sandboxes) {
    const auto in_use = filters.find(sandbox.id);
    if (in_use == filters.end()) continue;
    bool outdated = false;
    for (const EpochNumber loaded : in_use->second) {
      const auto [dropped, is_new] = dropped_since.try_emplace(loaded);
      if (is_new) {
        dropped->second = Dropped(graph.epochs().SyscallsOf(loaded),
                                  EpochAfter(graph, move, sandbox).policy.syscalls);
        syscalls.insert(dropped->second.begin(), dropped->second.end());
      }
      outdated = outdated || !dropped->second.empty();
    }
    if (outdated) names.push_back(sandbox.name);
  }
  if (names.empty()) return {};
  const std::vector<std::string> calls(syscalls.begin(), syscalls.end());
  return MakeFailure(Code::kFilterOutdated,
                     fmt::format("tasks of {} have seccomp filters that still allow {}: end those "
                                 "tasks, or accept that with --keep-filters",
                                 ListNames(names), ListNames(calls)),
                     {{"sandboxes", names}, {"syscalls", calls}});
}

}  // namespace capfence
