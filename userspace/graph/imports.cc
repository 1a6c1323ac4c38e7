#include "graph/imports.h"

#include "graph/sandboxes.h"

namespace capfence {

Result<Change> PlanImport(const Graph& graph, const Import& import, BootTime now) {
  const CapabilityId id = import.request.terms.id;
  if (graph.FindCapability(id)) {
    return Fail(Code::kNameTaken, "there is already a capability {}", FormatCapabilityId(id));
  }
  if (import.parent.expired(now)) {
    return Fail(Code::kExpired, "{} has expired", FormatCapabilityId(import.parent.id));
  }
  CF_ASSIGN(const Sandbox* receiver, graph.FindSandbox(import.receiver));
  CF_ASSIGN(Change change,
            PlanReceive(graph, Principal::Daemon(), {&import.parent, import.token_epoch},
                        import.giver, *receiver, import.request, now));
  change.minted.front().imported = true;
  return change;
}

Change PlanRevokeImports(const Graph& graph, const std::vector<CapabilityId>& imports) {
  Change change = graph.NewChange(ChangeKind::kRevoke, Principal::Daemon());
  change.only_restricts = true;
  change.revoked = graph.Unrevoked(imports);
  std::vector<std::string> ids;
  std::set<SandboxId> holders;
  for (const CapabilityId id : imports) {
    holders.insert(graph.capabilities().at(id).holder);
    ids.push_back(FormatCapabilityId(id));
  }
  std::vector<Sandbox> sandboxes;
  sandboxes.reserve(holders.size());
  for (const SandboxId id : holders) sandboxes.push_back(graph.sandboxes().at(id));
  const Capability& first = graph.capabilities().at(imports.front());
  change.facts = FactsOf(first, graph.HolderOf(first));
  Extend(change.facts, FactsOf(sandboxes));
  Extend(change.facts, {{"imports", std::move(ids)}, {"revoked", change.revoked.size()}});
  return change;
}

std::vector<CapabilityId> LineageOf(const Graph& graph, const Capability& capability) {
  std::vector<CapabilityId> lineage = {capability.id};
  for (const Capability* at = &capability; at->parent != 0 && !at->imported;) {
    at = &graph.capabilities().at(at->parent);
    lineage.push_back(at->id);
  }
  return lineage;
}

}  // namespace capfence
