#include "graph/restriction.h"

#include <algorithm>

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

ChangeKind ChangeKindOf(Kind kind) {
  switch (kind) {
    case Kind::kSuspend:
      return ChangeKind::kSuspend;
    case Kind::kDestroy:
      return ChangeKind::kDestroy;
    case Kind::kRevoke:
      break;
  }
  return ChangeKind::kRevoke;
}

Result<Restriction> Resolve(const Graph& graph, const Principal& actor,
                            const RestrictionRequest& request) {
  Restriction restriction{request.kind, actor};
  if (request.kind == Kind::kRevoke) {
    CF_ASSIGN(const Capability* capability, graph.FindCapability(request.capability));
    CF_TRY(Authorize(actor, Action::kRevoke, ActionTarget::Of(graph, *capability)));
    restriction.targets = {capability->id};
    return restriction;
  }
  if (request.kind == Kind::kSuspend) CF_TRY(Authorize(actor, Action::kOwn, ActionTarget::Any()));
  CF_ASSIGN(const Selected selected, Select(graph, actor, request.selection));
  for (const Sandbox* sandbox : selected) restriction.targets.push_back(sandbox->id);
  return restriction;
}

Change PlanRestriction(const Graph& graph, const Restriction& restriction) {
  const Principal& actor = restriction.actor;
  switch (restriction.kind) {
    case Kind::kSuspend:
      return PlanSuspension(graph, actor, Named(graph, restriction), ChangeKind::kSuspend).value();
    case Kind::kDestroy:
      return PlanDestroy(graph, actor, Named(graph, restriction));
    case Kind::kRevoke:
      break;
  }
  const auto capability = graph.FindCapability(restriction.targets.front());
  return capability ? PlanRevoke(graph, actor, **capability)
                    : Change{.kind = ChangeKind::kRevoke, .actor = actor, .only_restricts = true};
}

std::optional<Change> PlanAhead(const Graph& graph, const InForce& in_force,
                                const Restriction& restriction, size_t most) {
  Change change{ChangeKindOf(restriction.kind), restriction.actor};
  std::vector<CapabilityId> roots;
  if (restriction.kind == Kind::kRevoke) {
    const Capability& capability = graph.capabilities().at(restriction.targets.front());
    change.facts = FactsOf(capability, graph.HolderOf(capability), /*with_scopes=*/false);
    roots = {capability.id};
  } else {
    if (restriction.targets.size() > most ||
        !std::ranges::all_of(restriction.targets, in_force.sandbox)) {
      return std::nullopt;
    }
    const bool destroys = restriction.kind == Kind::kDestroy;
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
