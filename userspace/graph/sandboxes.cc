#include "graph/sandboxes.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace capfence {
namespace {

Result<std::string> ChooseName(const Graph& graph, const std::optional<std::string>& wanted) {
  if (!wanted) {
    std::string name = fmt::format("run-{}", graph.next_sandbox_id());
    while (graph.FindSandbox(name)) name += "_";
    return name;
  }
  CF_TRY(CheckName("sandbox", *wanted));
  if (graph.FindSandbox(*wanted)) {
    return Fail(Code::kNameTaken, "there is already a sandbox {}", Quote(*wanted));
  }
  return *wanted;
}

Result<std::vector<Grant>> CollectGrants(const Epoch& epoch, const NewSandbox& request) {
  std::vector<Grant> grants;
  for (const std::string& name : request.profiles) {
    const auto profile = epoch.policy.profiles.find(name);
    if (profile == epoch.policy.profiles.end()) {
      return Fail(Code::kNotFound, "epoch {} has no profile {}", epoch.number, Quote(name));
    }
    grants.insert(grants.end(), profile->second.begin(), profile->second.end());
  }
  grants.insert(grants.end(), request.grants.begin(), request.grants.end());
  return grants;
}

// An exception names no class. It goes to every class that has a grant and can read it.
using Exceptions = std::array<std::vector<Scope>, kClassCount>;

Result<Exceptions> SortExceptions(const Terms& terms, ClassSet granted) {
  Exceptions exceptions;
  for (const std::string& text : terms.except) {
    std::string cause = "nothing with a scope is granted";
    bool used = false;
    for (const Class cls : kAllClasses) {
      if (!granted[IndexOf(cls)] || !TakesScope(cls)) continue;
      const auto scope = ParseScope(cls, text, Use::kExclude);
      if (scope)
        CF_TRY(AddResolved(*scope, Use::kExclude, terms.resolve, exceptions[IndexOf(cls)]));
      if (!scope) cause = scope.error().detail;
      used = used || scope;
    }
    if (!used) {
      return Fail(Code::kBadScope, "the exception {} fits no grant: {}", Quote(text), cause);
    }
  }
  return exceptions;
}

// Gathers a new sandbox's capabilities.
class Outfit {
 public:
  Outfit(const Graph& graph, const Sandbox& sandbox, const Exceptions& exceptions, BootTime now)
      : graph_(graph), sandbox_(sandbox), exceptions_(exceptions), now_(now) {}

  Result<> AddEach(const std::vector<Grant>& grants, const Terms& terms) {
    for (const auto& [cls, scope] : grants) {
      std::vector<Scope> allow;
      CF_TRY(AddResolved(scope, Use::kAllow, terms.resolve, allow));
      if (seen_.emplace(cls, allow.front()).second) Add(cls, std::move(allow), terms);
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
        if (allow.size() == room) Add(cls, std::exchange(allow, {}), {});
      }
      if (!allow.empty()) Add(cls, std::move(allow), {});
    }
  }

  std::vector<Capability>& capabilities() { return capabilities_; }

 private:
  void Add(Class cls, std::vector<Scope> allow, const Terms& terms) {
    ScopeSet scopes = MakeScopeSet(cls, std::move(allow), exceptions_[IndexOf(cls)]);
    scopes.exclude = Relevant(scopes.exclude, scopes.allow);
    capabilities_.push_back(
        NewCapability(graph_, sandbox_, nullptr, cls, std::move(scopes), terms, now_));
  }

  const Graph& graph_;
  const Sandbox& sandbox_;
  const Exceptions& exceptions_;
  BootTime now_;
  std::set<std::pair<Class, Scope>> seen_;
  std::vector<Capability> capabilities_;
};

Result<std::vector<Capability>> StartingCapabilities(const Graph& graph, const Sandbox& sandbox,
                                                     const NewSandbox& request, BootTime now) {
  CF_ASSIGN(const auto grants, CollectGrants(graph.epochs().At(sandbox.epoch), request));
  ClassSet granted;
  for (const auto* list : {&grants, &request.implied, &request.base}) {
    for (const Grant& grant : *list) granted.set(IndexOf(grant.cls));
  }
  CF_ASSIGN(const Exceptions exceptions, SortExceptions(request.terms, granted));

  Outfit outfit(graph, sandbox, exceptions, now);
  CF_TRY(outfit.AddEach(grants, request.terms));
  const size_t asked_for = outfit.capabilities().size();
  CF_TRY(outfit.AddEach(request.implied, request.terms));
  const size_t before_base = outfit.capabilities().size();
  outfit.AddBase(request.base);
  std::vector<Capability>& capabilities = outfit.capabilities();
  for (size_t i = before_base; i < capabilities.size(); ++i) capabilities[i].from_base = true;
  CF_TRY(CheckGrantable(graph, sandbox, capabilities, now, asked_for));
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

Result<Change> PlanCreate(const Graph& graph, const NewSandbox& request, BootTime now) {
  CF_ASSIGN(std::string name, ChooseName(graph, request.name));
  CF_TRY(CheckName("group", request.group));
  const EpochNumber epoch = request.epoch.value_or(graph.epochs().Latest().number);
  CF_TRY(graph.epochs().Find(epoch));
  if (graph.live_sandbox_count() >= graph.limits().sandboxes) {
    return Fail(Code::kLimit, "there are already {} sandboxes", graph.live_sandbox_count());
  }

  Change change = graph.NewChange("create");
  change.sandboxes.push_back({.id = graph.next_sandbox_id(),
                              .name = std::move(name),
                              .group = request.group,
                              .epoch = epoch,
                              .ends_with = request.ends_with,
                              .scratch = request.scratch});
  CF_ASSIGN(change.minted, StartingCapabilities(graph, change.sandboxes.front(), request, now));
  if (!graph.epochs().WasBound(epoch)) change.first_binding = epoch;
  change.facts = FactsOf(change.sandboxes);
  change.facts.push_back(GrantsFact(change.minted));
  return change;
}

Result<Selected> Select(const Graph& graph, const Selection& selection) {
  if (selection.names.empty() == !selection.group) {
    return Fail(Code::kBadRequest, "name either some sandboxes or a group");
  }
  Selected selected;
  for (const std::string& name : std::set(selection.names.begin(), selection.names.end())) {
    CF_ASSIGN(const Sandbox* sandbox, graph.FindSandbox(name));
    selected.push_back(sandbox);
  }
  if (!selection.group) return selected;
  for (const auto& [id, sandbox] : graph.sandboxes()) {
    if (!sandbox.destroyed() && sandbox.group == *selection.group) selected.push_back(&sandbox);
  }
  // Success would hide a misspelt group from someone who is trying to stop it.
  if (selected.empty()) {
    return Fail(Code::kNotFound, "there is no sandbox in group {}", Quote(*selection.group));
  }
  return selected;
}

Change PlanDestroy(const Graph& graph, const Selected& sandboxes) {
  Change change = graph.NewChange("destroy");
  change.only_restricts = true;
  std::vector<CapabilityId> held;
  for (const Sandbox* sandbox : sandboxes) {
    change.sandboxes.push_back(*sandbox);
    change.sandboxes.back().destroyed_at = change.fence;
    for (const Capability* capability : graph.HeldBy(sandbox->id)) held.push_back(capability->id);
  }
  change.revoked = graph.Unrevoked(std::move(held));
  change.facts = FactsOf(change.sandboxes);
  change.facts.push_back({"revoked", change.revoked.size()});
  return change;
}

Change PlanSuspension(const Graph& graph, const Selected& sandboxes, bool suspended) {
  Change change = graph.NewChange(suspended ? "suspend" : "resume");
  change.only_restricts = suspended;
  for (const Sandbox* sandbox : sandboxes) {
    change.sandboxes.push_back(*sandbox);
    change.sandboxes.back().suspended = suspended;
  }
  change.facts = FactsOf(change.sandboxes);
  return change;
}

std::vector<Fact> FactsOf(const std::vector<Sandbox>& sandboxes) {
  std::vector<std::string> names;
  std::set<std::string> groups;
  for (const Sandbox& sandbox : sandboxes) {
    names.push_back(sandbox.name);
    groups.insert(sandbox.group);
  }
  std::vector<Fact> facts = {{"sandboxes", std::move(names)},
                             {"groups", std::vector(groups.begin(), groups.end())}};
  if (sandboxes.size() == 1) Extend(facts, FactsOf(sandboxes.front()));
  return facts;
}

}  // namespace capfence
