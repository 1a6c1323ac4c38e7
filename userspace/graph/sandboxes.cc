#include "graph/sandboxes.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "graph/delegation.h"
#include "graph/secrets.h"

namespace capfence {
namespace {

Result<std::string> ChooseName(const Graph& graph, const NewSandbox& request) {
  const std::string prefix = request.parent != nullptr ? request.parent->name + "/" : "";
  if (!request.name) {
    std::string name = fmt::format("{}run-{}", prefix, graph.next_sandbox_id());
    while (graph.FindSandbox(name)) name += "_";
    return name;
  }
  CF_TRY(CheckName("sandbox", *request.name));
  std::string name = prefix + *request.name;
  if (graph.FindSandbox(name)) {
    return Fail(Code::kNameTaken, "there is already a sandbox {}", Quote(name));
  }
  return name;
}

Result<> CheckParent(const Graph& graph, const Sandbox& parent, const NewSandbox& request) {
  if (request.group != parent.group || request.epoch != parent.epoch) {
    return Fail(Code::kForbidden, "a child sandbox takes its parent's group, {}, and epoch, {}",
                parent.group, parent.epoch);
  }
  return CheckRoomForChild(graph, parent);
}

Result<std::vector<Grant>> CollectGrants(const Epoch& epoch, const NewSandbox& request) {
  std::vector<Grant> grants;
  for (const std::string& name : request.profiles) {
    const auto found = epoch.policy.FindProfile(name);
    if (!found)
      return Fail(Code::kNotFound, "epoch {} has no profile {}", epoch.number, Quote(name));
    grants.insert(grants.end(), found->begin(), found->end());
  }
  grants.insert(grants.end(), request.grants.begin(), request.grants.end());
  return grants;
}

using ScopesByClass = std::array<std::vector<Scope>, kClassCount>;

// An exception names no class, so it goes to every class that has a grant and can parse it. One
// that hides nothing is refused, since that mistake would go unseen. `granted` is resolved.
Result<ScopesByClass> ExceptionsByClass(const Terms& terms, const ScopesByClass& granted) {
  ScopesByClass exceptions;
  for (const std::string& text : terms.except) {
    CF_TRY(CheckUnexpanded(text));
    std::string cause = "nothing with a scope is granted";
    bool parsed = false;
    bool used = false;
    for (const Class cls : kAllClasses) {
      if (granted[IndexOf(cls)].empty() || !TakesScope(cls)) continue;
      const auto scope = ParseScope(cls, text, Use::kExclude);
      if (!scope && !parsed) cause = scope.error().detail;
      if (!scope) continue;
      parsed = true;
      cause = "it is outside all that is granted";
      std::vector<Scope> spellings;
      for (Scope& one : WithLoopbackForLocalhost(*scope))
        CF_TRY(AddResolved(std::move(one), Use::kExclude, terms.resolve, spellings));
      used = used ||
             !Relevant(MakeScopeSet(cls, {}, spellings).exclude, granted[IndexOf(cls)]).empty();
      std::ranges::move(spellings, std::back_inserter(exceptions[IndexOf(cls)]));
    }
    if (!used) {
      return Fail(Code::kBadScope, "the exception {} fits no grant: {}", Quote(text), cause);
    }
  }
  return exceptions;
}

Result<std::vector<Grant>> Resolved(std::vector<Grant> grants, const LinkFollower& resolve) {
  for (Grant& grant : grants) {
    std::vector<Scope> place;
    CF_TRY(AddResolved(grant.scope, Use::kAllow, resolve, place));
    grant.scope = std::move(place.front());
  }
  return grants;
}

// Its IPv6 address is only implied, since a policy or a parent may well have just the other.
void ExpandLocalhost(std::vector<Grant>& grants, std::vector<Grant>& implied) {
  for (Grant& grant : grants) {
    const std::vector<Scope> scopes = WithLoopbackForLocalhost(grant.scope);
    grant.scope = scopes.front();
    if (scopes.size() > 1) implied.push_back({grant.cls, scopes.back()});
  }
}

// Whether the grant is of this very path, or is a prefix such as `--rw file*` for `file`.
bool NamesSameFile(const Scope& path, const Scope& grant) {
  return std::get<PathScope>(path).path == std::get<PathScope>(grant).path;
}

// Gathers a new sandbox's capabilities.
class InitialGrants {
 public:
  InitialGrants(const Graph& graph, const Sandbox& sandbox, const ScopesByClass& exceptions,
                const NewSandbox& request, BootTime now)
      : graph_(graph), sandbox_(sandbox), exceptions_(exceptions), request_(request), now_(now) {}

  // What is not `required` is left out if the parent can't give it.
  Result<> AddEach(const std::vector<Grant>& grants, const Terms& terms, bool required) {
    for (const auto& [cls, scope] : grants) {
      if (!seen_.emplace(cls, scope).second) continue;
      Result<> added =
          Add(cls, {scope}, terms, cls == Class::kFsWrite ? ReadOnlyIn(scope) : Paths());
      if (!added && required) return added;
    }
    return {};
  }

  // In as few capabilities as leave room for the exceptions.
  void AddBase(const std::vector<Grant>& grants) {
    for (const Class cls : kAllClasses) {
      const size_t most = graph_.limits().scopes_per_capability;
      const size_t room = most - std::min(most - 1, exceptions_[IndexOf(cls)].size());
      std::vector<Scope> allow;
      for (const Grant& grant : grants) {
        if (grant.cls == cls) allow.push_back(grant.scope);
        if (allow.size() == room) AddOfBase(cls, std::exchange(allow, {}));
      }
      if (!allow.empty()) AddOfBase(cls, allow);
    }
  }

  std::vector<Capability>& capabilities() { return capabilities_; }
  const SearchBudget& budget() const { return budget_; }

 private:
  using Paths = std::vector<Scope>;

  // The more specific grant wins, so one of that very path, or of something in it, may write.
  Paths ReadOnlyIn(const Scope& tree) const {
    Paths inside;
    std::ranges::copy_if(request_.read_only, std::back_inserter(inside), [&](const Scope& path) {
      return IsWithin(path, tree) && !NamesSameFile(path, tree);
    });
    if (std::ranges::count(request_.unsearched, tree) > 0)
      std::ranges::copy(request_.read_only_names, std::back_inserter(inside));
    return inside;
  }

  Result<> Add(Class cls, std::vector<Scope> allow, const Terms& terms, Paths exclude = {}) {
    exclude.insert(exclude.begin(), exceptions_[IndexOf(cls)].begin(),
                   exceptions_[IndexOf(cls)].end());
    ScopeSet scopes = MakeScopeSet(cls, std::move(allow), std::move(exclude));
    scopes.exclude = Relevant(scopes.exclude, scopes.allow);
    CF_ASSIGN(Capability capability,
              sandbox_.parent != 0
                  ? DeriveFromParent(graph_, sandbox_, cls, scopes, terms, now_, budget_)
                  : Result<Capability>(
                        NewCapability(graph_, sandbox_, nullptr, cls, scopes, terms, now_)));
    capabilities_.push_back(std::move(capability));
    return {};
  }

  // A parent may hold its base in several pieces, or with exceptions that cover a whole scope.
  void AddOfBase(Class cls, const std::vector<Scope>& allow) {
    if (Add(cls, allow, {}) || allow.size() == 1 || !budget_.Check()) return;
    const auto middle = allow.begin() + std::ssize(allow) / 2;
    AddOfBase(cls, {allow.begin(), middle});
    AddOfBase(cls, {middle, allow.end()});
  }

  const Graph& graph_;
  const Sandbox& sandbox_;
  const ScopesByClass& exceptions_;
  const NewSandbox& request_;
  BootTime now_;
  SearchBudget budget_;
  std::set<std::pair<Class, Scope>> seen_;
  std::vector<Capability> capabilities_;
};

Result<std::vector<Capability>> StartingCapabilities(const Graph& graph, const Sandbox& sandbox,
                                                     const NewSandbox& request, BootTime now) {
  CF_ASSIGN(auto written, CollectGrants(graph.epochs().At(sandbox.epoch), request));
  CF_TRY(AddGrantsOfSecrets(graph, request.parent, request.secrets, written, now));
  CF_TRY(CheckGrantCount(graph.limits(), written.size(), request.terms));
  CF_ASSIGN(auto grants, Resolved(std::move(written), request.terms.resolve));
  CF_ASSIGN(auto implied, Resolved(request.implied, request.terms.resolve));
  ExpandLocalhost(grants, implied);
  ScopesByClass granted;
  for (const auto* list : {&std::as_const(grants), &std::as_const(implied), &request.base}) {
    for (const Grant& grant : *list) granted[IndexOf(grant.cls)].push_back(grant.scope);
  }
  CF_ASSIGN(const ScopesByClass exceptions, ExceptionsByClass(request.terms, granted));

  InitialGrants initial(graph, sandbox, exceptions, request, now);
  CF_TRY(initial.AddEach(grants, request.terms, true));
  const size_t asked_for = initial.capabilities().size();
  CF_TRY(initial.AddEach(implied, request.terms, false));
  const size_t before_base = initial.capabilities().size();
  initial.AddBase(request.base);
  CF_TRY(initial.budget().Check());
  std::vector<Capability>& capabilities = initial.capabilities();
  for (size_t i = before_base; i < capabilities.size(); ++i) capabilities[i].from_base = true;
  CF_TRY(CheckGrantable(graph, sandbox, capabilities, now, asked_for));
  if (request.parent != nullptr) CF_TRY(CheckFamilyRoom(graph, *request.parent, capabilities));
  return std::move(capabilities);
}

// Each entry reads "ID CLASS=SCOPE" or "ID CLASS of base", followed by "except SCOPE..." if there
// are any.
Fact GrantsFact(const std::vector<Capability>& capabilities) {
  std::vector<std::string> lines;
  for (const Capability& capability : capabilities) {
    std::string line = FormatCapabilityId(capability.id);
    if (capability.from_base) line += fmt::format(" {} of base", NameOf(capability.cls));
    for (const Scope& scope : capability.scopes.allow) {
      if (!capability.from_base) line += " " + FormatGrant({capability.cls, scope});
    }
    if (!capability.scopes.exclude.empty()) line += " except";
    for (const Scope& scope : capability.scopes.exclude) line += " " + FormatScope(scope);
    lines.push_back(std::move(line));
  }
  return {"grants", std::move(lines)};
}

}  // namespace

Result<> CheckGrantCount(const Limits& limits, size_t grants, const Terms& terms) {
  CF_TRY(CheckScopeCount(limits, 1 + terms.except.size()));
  if (grants <= limits.scopes_per_sandbox) return {};
  return Fail(Code::kLimit, "the sandbox would hold more than {} scopes",
              limits.scopes_per_sandbox);
}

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
  if (request.parent != nullptr && request.parent->suspended) {
    return Fail(Code::kSuspended, "sandbox {} is suspended", request.parent->name);
  }
  if (request.learning) CF_TRY(Authorize(actor, Action::kLearn, ActionTarget::Any()));
  if (request.resources.any()) CF_TRY(Authorize(actor, Action::kSetQuotas, ActionTarget::Any()));
  if (request.parent != nullptr) CF_TRY(CheckParent(graph, *request.parent, request));
  CF_ASSIGN(std::string name, ChooseName(graph, request));
  CF_TRY(CheckName("group", request.group));
  const EpochNumber epoch = request.epoch.value_or(graph.epochs().Latest().number);
  CF_TRY(graph.epochs().Find(epoch));
  if (graph.live_sandbox_count() >= graph.limits().sandboxes) {
    return Fail(Code::kLimit, "there are already {} sandboxes", graph.live_sandbox_count());
  }

  Change change = graph.NewChange(ChangeKind::kCreate, actor);
  change.sandboxes.push_back({.id = graph.next_sandbox_id(),
                              .name = std::move(name),
                              .group = request.group,
                              .epoch = epoch,
                              .ends_with = request.ends_with,
                              .scratch = request.scratch,
                              .parent = request.parent != nullptr ? request.parent->id : 0,
                              .learning = request.learning,
                              .network = request.network,
                              .resources = request.resources});
  CF_ASSIGN(change.minted, StartingCapabilities(graph, change.sandboxes.front(), request, now));
  if (!graph.epochs().WasBound(epoch)) change.first_binding = epoch;
  change.facts = FactsOf(change.sandboxes);
  change.facts.push_back(GrantsFact(change.minted));
  if (request.network != 0) change.facts.push_back({"network", "private"});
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
  return facts;
}

}  // namespace capfence
