#include "graph/sandboxes.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "graph/delegation.h"
#include "graph/secrets.h"
#include "graph/users.h"

namespace capfence {
namespace {

Result<std::string> ChooseName(const Graph& graph, const Principal& actor,
                               const NewSandbox& request) {
  const std::string prefix = request.giver != nullptr ? request.giver->name + "/" : "";
  const std::string suffix = NameSuffixOf(actor);
  if (!request.name) {
    std::string name = fmt::format("{}run-{}", prefix, graph.next_sandbox_id());
    while (graph.FindSandbox(name + suffix)) name += "_";
    return name + suffix;
  }
  CF_TRY(CheckName("sandbox", *request.name));
  std::string name = prefix + *request.name + suffix;
  if (graph.FindSandbox(name)) {
    return Fail(Code::kNameTaken, "there is already a sandbox {}", Quote(name));
  }
  return name;
}

struct Placement {
  std::string group;
  EpochNumber epoch = 0;
};

// Only the operator chooses.
Result<Placement> Place(const Graph& graph, const Principal& actor, const NewSandbox& request) {
  const Sandbox* parent = request.giver;
  if (parent == nullptr && !actor.is_user()) {
    return Placement{request.group.value_or(std::string(kDefaultGroup)),
                     request.epoch.value_or(graph.epochs().Latest().number)};
  }
  Placement given = parent != nullptr
                        ? Placement{parent->group, parent->epoch}
                        : Placement{GroupOf(graph, actor), EpochForUsers(graph).number};
  if (request.group.value_or(given.group) == given.group &&
      request.epoch.value_or(given.epoch) == given.epoch)
    return given;
  return Fail(Code::kForbidden, "{} group, {}, and epoch, {}",
              parent != nullptr ? "a child sandbox takes its parent's"
                                : "your sandboxes take the operator's choice of",
              given.group, given.epoch);
}

Result<> CheckMayNest(const Graph& graph, const Sandbox* parent, EpochNumber epoch) {
  if (parent != nullptr && !parent->nested)
    return Fail(Code::kScopeExceeds, "sandbox {} may make no namespaces, so its child may not",
                parent->name);
  if (graph.epochs().SyscallsOf(epoch).contains("unshare")) return {};
  return Fail(Code::kClassNotAllowed,
              "epoch {} denies the call unshare, so no sandbox may make namespaces", epoch);
}

}  // namespace

std::vector<Grant> BaseFrom(const Graph& graph, const Sandbox& parent, BootTime now) {
  std::vector<Grant> grants;
  for (const Capability* held : graph.HeldBy(parent.id)) {
    if (!held->from_base || held->revoked() || held->expired(now)) continue;
    for (const Scope& scope : held->scopes.allow) grants.push_back({held->cls, scope});
  }
  return grants;
}

Result<Change> PlanCreate(const Graph& graph, const Principal& actor, const NewSandbox& request,
                          BootTime now) {
  if (request.giver != nullptr && request.giver->suspended) {
    return Fail(Code::kSuspended, "sandbox {} is suspended", request.giver->name);
  }
  if (request.learning) CF_TRY(Authorize(actor, Action::kLearn, ActionTarget::Any()));
  if (request.resources.any()) CF_TRY(Authorize(actor, Action::kSetQuotas, ActionTarget::Any()));
  CF_ASSIGN(const Placement placement, Place(graph, actor, request));
  const EpochNumber epoch = placement.epoch;
  if (request.giver != nullptr) CF_TRY(CheckRoomForChild(graph, *request.giver));
  CF_ASSIGN(std::string name, ChooseName(graph, actor, request));
  CF_TRY(CheckName("group", placement.group));
  CF_TRY(graph.epochs().Find(epoch));
  if (request.nested) CF_TRY(CheckMayNest(graph, request.giver, epoch));
  if (graph.live_sandbox_count() >= graph.limits().sandboxes) {
    return Fail(Code::kLimit, "there are already {} sandboxes", graph.live_sandbox_count());
  }

  Change change = graph.NewChange(ChangeKind::kCreate, actor);
  change.sandboxes.push_back(
      {.id = graph.next_sandbox_id(),
       .name = std::move(name),
       .group = placement.group,
       .epoch = epoch,
       .ends_with = request.ends_with,
       .scratch = request.scratch,
       .parent = request.giver != nullptr ? request.giver->id : 0,
       .learning = request.learning,
       .network = request.network,
       .resources = request.resources,
       .owner = request.giver != nullptr ? request.giver->owner : actor.owner(),
       .nested = request.nested,
       .home = request.home});
  CF_ASSIGN(change.minted, MakeCapabilities(graph, change.sandboxes.front(), request, now));
  if (!graph.epochs().WasBound(epoch)) change.first_binding = epoch;
  change.facts = FactsOf(change.sandboxes);
  change.facts.push_back(GrantsFact(change.minted));
  if (request.network != 0) change.facts.push_back({"network", "private"});
  if (request.nested) change.facts.push_back({"namespaces", "nested"});
  const auto& [tasks, memory_bytes, millicpus] = request.resources;
  for (const auto& [limit, value] : {std::pair("max_tasks", tasks),
                                     {"max_memory_bytes", memory_bytes},
                                     {"max_millicpus", millicpus}}) {
    if (value != 0) change.facts.push_back({limit, value});
  }
  return change;
}

Result<Selected> Select(const Graph& graph, const Principal& actor, const Selection& selection) {
  if (selection.names.empty() == !selection.group) {
    return Fail(Code::kBadRequest, "name either some sandboxes or a group");
  }
  if (selection.group) CF_TRY(Authorize(actor, Action::kSelectGroup, ActionTarget::Any()));
  Selected selected;
  for (const std::string& name : std::set(selection.names.begin(), selection.names.end())) {
    CF_ASSIGN(const Sandbox* sandbox, FindSandbox(graph, actor, name));
    CF_TRY(Authorize(actor, Action::kControl, ActionTarget::Of(graph, sandbox->id)));
    selected.push_back(sandbox);
  }
  if (!selection.group) return selected;
  selected = ListSandboxes(graph, actor);
  std::erase_if(selected, [&](const Sandbox* one) { return one->group != *selection.group; });
  // Success would hide a misspelt group from someone who is trying to stop it.
  if (selected.empty()) {
    return Fail(Code::kNotFound, "there is no sandbox in group {}", Quote(*selection.group));
  }
  return selected;
}

Change PlanDestroy(const Graph& graph, const Principal& actor, const Selected& sandboxes) {
  Change change = graph.NewChange(ChangeKind::kDestroy, actor);
  change.only_restricts = true;
  std::vector<CapabilityId> held;
  for (const Sandbox* sandbox : graph.WithDescendants(sandboxes)) {
    change.sandboxes.push_back(*sandbox);
    change.sandboxes.back().destroyed_at = change.fence;
    for (const Capability* capability : graph.HeldBy(sandbox->id)) held.push_back(capability->id);
  }
  change.revoked = graph.Unrevoked(std::move(held));
  change.facts = FactsOf(change.sandboxes);
  change.facts.push_back({"revoked", change.revoked.size()});
  return change;
}

Result<Change> PlanSuspension(const Graph& graph, const Principal& actor, const Selected& sandboxes,
                              ChangeKind kind) {
  const bool suspended = kind == ChangeKind::kSuspend;
  Change change = graph.NewChange(kind, actor);
  change.only_restricts = suspended;
  const std::set named(sandboxes.begin(), sandboxes.end());
  std::map<SandboxId, bool> will_be_suspended;
  for (const Sandbox* sandbox : graph.WithDescendants(sandboxes)) {
    Sandbox& next = change.sandboxes.emplace_back(*sandbox);
    const Sandbox* parent = graph.ParentOf(*sandbox);
    const bool inherited =
        parent != nullptr &&
        will_be_suspended.try_emplace(parent->id, parent->suspended).first->second;
    if (named.contains(sandbox)) next.suspended_by_name = suspended;
    if (named.contains(sandbox) && inherited && !suspended) {
      return Fail(Code::kSuspended, "{} is suspended along with {}: resume that", next.name,
                  parent->name);
    }
    will_be_suspended[next.id] = next.suspended = next.suspended_by_name || inherited;
  }
  change.facts = FactsOf(change.sandboxes);
  return change;
}

std::vector<Fact> FactsOf(const std::vector<Sandbox>& sandboxes) {
  std::vector<std::string> names;
  std::vector<std::string> learning;
  std::set<std::string> groups;
  for (const Sandbox& sandbox : sandboxes) {
    if (sandbox.learning) learning.push_back(sandbox.name);
    names.push_back(sandbox.name);
    groups.insert(sandbox.group);
  }
  std::vector<Fact> facts = {{"sandboxes", std::move(names)},
                             {"groups", std::vector(groups.begin(), groups.end())}};
  if (sandboxes.size() > 1 && !learning.empty()) facts.push_back({"learning_sandboxes", learning});
  if (sandboxes.size() == 1) Extend(facts, FactsOf(sandboxes.front()));
  const uint32_t owner = sandboxes.empty() ? 0 : sandboxes.front().owner;
  if (owner != 0 && std::ranges::count(sandboxes, owner, &Sandbox::owner) == std::ssize(sandboxes))
    Extend(facts, {{"owner", owner}});
  return facts;
}

}  // namespace capfence
