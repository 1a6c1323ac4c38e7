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

Result<Exceptions> SortExceptions(const std::vector<std::string>& texts, ClassSet granted) {
  Exceptions exceptions;
  for (const std::string& text : texts) {
    std::string cause = "nothing with a scope is granted";
    bool used = false;
    for (const Class cls : kAllClasses) {
      if (!granted[IndexOf(cls)] || !TakesScope(cls)) continue;
      const auto scope = ParseScope(cls, text, Use::kExclude);
      if (scope) exceptions[IndexOf(cls)].push_back(*scope);
      if (!scope) cause = scope.error().detail;
      used = used || scope;
    }
    if (!used) {
      return Fail(Code::kBadScope, "the exception {} fits no grant: {}", Quote(text), cause);
    }
  }
  return exceptions;
}

Result<std::vector<Capability>> StartingCapabilities(const Graph& graph, const Sandbox& sandbox,
                                                     const NewSandbox& request, BootTime now) {
  CF_ASSIGN(const auto grants, CollectGrants(graph.epochs().At(sandbox.epoch), request));
  ClassSet granted;
  for (const Grant& grant : grants) granted.set(IndexOf(grant.cls));
  CF_ASSIGN(const Exceptions exceptions, SortExceptions(request.terms.except, granted));

  std::vector<Capability> capabilities;
  std::set<std::pair<Class, Scope>> seen;
  for (const auto& [cls, scope] : grants) {
    if (!seen.emplace(cls, scope).second) continue;
    ScopeSet scopes = MakeScopeSet(cls, {scope}, exceptions[IndexOf(cls)]);
    scopes.exclude = Relevant(scopes.exclude, scopes.allow);
    capabilities.push_back(
        NewCapability(graph, sandbox, nullptr, cls, std::move(scopes), request.terms, now));
  }
  CF_TRY(CheckGrantable(graph, sandbox, capabilities, now));
  return capabilities;
}

// Each entry reads "ID CLASS=SCOPE...", followed by "except SCOPE..." if there are any.
Fact GrantsFact(const std::vector<Capability>& capabilities) {
  std::vector<std::string> lines;
  for (const Capability& capability : capabilities) {
    std::string line = FormatCapabilityId(capability.id);
    for (const Scope& scope : capability.scopes.allow) {
      line += " " + FormatGrant({capability.cls, scope});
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
                              .ends_with = request.ends_with});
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
