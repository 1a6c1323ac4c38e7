#include "graph/restriction.h"

#include <algorithm>

#include "graph/sandboxes.h"

namespace capfence {
namespace {

using Kind = Restriction::Kind;

Selected Named(const Graph& graph, const Restriction& restriction) {
  Selected named;
  for (const SandboxId id : restriction.targets) {
    if (const Sandbox* sandbox = graph.LiveSandbox(id)) named.push_back(sandbox);
  }
  return named;
}

}  // namespace

Change PlanRestriction(const Graph& graph, const Restriction& restriction) {
  switch (restriction.kind) {
    case Kind::kSuspend:
      return PlanSuspension(graph, Named(graph, restriction), true).value();
    case Kind::kDestroy:
      return PlanDestroy(graph, Named(graph, restriction));
    case Kind::kRevoke:
      break;
  }
  const auto capability = graph.FindCapability(restriction.targets.front());
  return capability ? PlanRevoke(graph, **capability)
                    : Change{.event = "revoke", .only_restricts = true};
}

std::optional<Change> PlanAhead(const Graph& graph, const InForce& in_force,
                                const Restriction& restriction, size_t most) {
  Change change;
  std::vector<CapabilityId> roots;
  if (restriction.kind == Kind::kRevoke) {
    const Capability& capability = graph.capabilities().at(restriction.targets.front());
    change.event = "revoke";
    change.facts = FactsOf(capability, graph.HolderOf(capability), /*with_scopes=*/false);
    roots = {capability.id};
  } else {
    if (restriction.targets.size() > most ||
        !std::ranges::all_of(restriction.targets, in_force.sandbox)) {
      return std::nullopt;
    }
    const bool destroys = restriction.kind == Kind::kDestroy;
    change.event = destroys ? "destroy" : "suspend";
    for (const Sandbox* sandbox : graph.WithKnownDescendants(Named(graph, restriction))) {
      if (!in_force.sandbox(sandbox->id)) continue;
      change.sandboxes.push_back(*sandbox);
      if (!destroys) continue;
      for (const Capability* held : graph.HeldBy(sandbox->id)) roots.push_back(held->id);
      if (roots.size() > most) return std::nullopt;
    }
    change.facts = FactsOf(change.sandboxes);
  }
  change.revoked = graph.Subtrees(std::move(roots), in_force.capability, most);
  if (change.revoked.size() + change.sandboxes.size() > most) return std::nullopt;
  if (restriction.kind != Kind::kSuspend)
    change.facts.push_back({"revoked", change.revoked.size()});
  return change;
}

}  // namespace capfence
