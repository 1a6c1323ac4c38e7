// The part of Mirror that starts from maps which an earlier daemon may have left at any step.
//
// What is in force stays where it is, so that no hook notices. What was only staged is dropped, and
// staged again if the store has it.
#include "kernel/mirror.h"

namespace capfence {

Result<> Mirror::Recover(const Graph& graph) {
  AdoptSandboxes(graph);
  AdoptCapabilities(graph);
  AdoptRules();
  AtomicStore(maps_.config->shm_node, rules_.Keep("/dev/shm"));
  unlinked_.rules = rules_.UnlinkBareEdges();
  // Even a slot that looks free may have been unlinked a moment ago.
  grace_.Start();
  CF_TRY(ReclaimAll());
  std::vector<bool> in_force(maps_.bindings.size());
  for (const auto& [id, slot] : sandboxes_) in_force[maps_.sandboxes[slot].binding] = true;
  for (Slot slot = Maps::kProbeBinding + 1; slot < in_force.size(); ++slot) {
    if (!in_force[slot] && maps_.bindings[slot].sandbox_id != 0) maps_.bindings[slot] = {};
  }
  binding_slots_.Adopt(in_force);
  CF_TRY(AddHostRules(graph));

  // As if one commit created everything.
  Change missing{ChangeKind::kCreate, Principal::Daemon(), graph.fence()};
  std::vector<SandboxId> all;
  for (const auto& [id, sandbox] : graph.sandboxes()) {
    missing.sandboxes.push_back(sandbox);
    all.push_back(id);
  }
  for (const auto& [id, capability] : graph.capabilities()) {
    if (!capabilities_.contains(id)) missing.minted.push_back(capability);
  }
  CF_TRY(Reserve(graph, missing, all.size()));
  Stage(graph, missing, all);
  // The interrupted commit didn't record which sandboxes lost access to files, so all are marked.
  for (const SandboxId id : all) {
    for (const Class cls : {Class::kFsRead, Class::kFsWrite}) {
      if (fence() < graph.fence()) staged_.starts.push_back(NarrowedWord(id, cls));
    }
  }
  Stamp(graph.fence());
  Commit(graph.fence());
  return {};
}

void Mirror::AdoptSandboxes(const Graph& graph) {
  const Fence fence = maps_.fence->value;
  std::vector<bool> in_use(maps_.sandboxes.size());
  for (Slot slot = CF_PROBE_SLOT + 1; slot < in_use.size(); ++slot) {
    cf_sandbox& entry = maps_.sandboxes[slot];
    in_use[slot] = entry.id != 0;
    const auto sandbox = graph.sandboxes().find(entry.id);
    if (sandbox == graph.sandboxes().end()) {
      if (in_use[slot]) retired_.sandboxes.push_back(slot);
      continue;
    }
    sandboxes_.emplace(entry.id, slot);
    AtomicStore(entry.launch_epoch, sandbox->second.destroyed() ? kNever : sandbox->second.epoch);
    while (maps_.bindings[entry.binding].from > fence) {
      AtomicStore(entry.binding, maps_.bindings[entry.binding].previous);
    }
    AtomicStore(maps_.accounts[slot].forks_held, 0);
    if (entry.binding == 0) continue;
    const cf_binding& binding = maps_.bindings[entry.binding];
    AdoptCeilings(binding, graph.epochs().CeilingOf(binding.epoch, sandbox->second.group));
  }
  sandbox_slots_.Adopt(in_use);
}

void Mirror::AdoptCeilings(const cf_binding& binding, const Ceiling& ceiling) {
  for (const Class cls : kAllClasses) {
    const Slot slot = binding.classes[IndexOf(cls)].ceiling;
    if (slot == 0) continue;
    MirroredCeiling& mirrored = ceilings_[slot];
    if (ceiling_users_[slot]++ == 0) {
      mirrored.key = ceiling_keys_.emplace(KeyOf(cls, ceiling[cls]), slot).first;
    }
  }
}

void Mirror::AdoptCapabilities(const Graph& graph) {
  const Fence fence = maps_.fence->value;
  std::vector<bool> in_use(maps_.capabilities.size());
  for (Slot slot = 1; slot < in_use.size(); ++slot) {
    cf_capability& entry = maps_.capabilities[slot];
    in_use[slot] = entry.id != 0;
    const auto known = graph.capabilities().find(entry.id);
    if (known != graph.capabilities().end() && entry.from <= fence) {
      capabilities_[entry.id].slot = slot;
      AtomicStore(entry.revoked_at, std::min<Fence>(entry.revoked_at, known->second.revoked_at));
    } else if (in_use[slot]) {
      // Only if it is staged: a hook that was preempted may still need one that was forgotten.
      if (entry.from > fence) AtomicStore(entry.from, kNever);
      retired_.capabilities.push_back(slot);
    }
  }
  capability_slots_.Adopt(in_use);
}

// The maps of an earlier layout have no rules for host names. If a crash left only some of an
// owner's, they are all linked again, and a rule that is there twice does no harm.
Result<> Mirror::AddHostRules(const Graph& graph) {
  const auto lacks = [&](const std::vector<Slot>& linked, const ScopeSet& hosts) -> Result<bool> {
    const size_t needed = RuleTable::EntriesFor(hosts);
    const auto is_host = [&](Slot slot) { return rules_.At(slot).key.level == CF_LEVEL_HOST; };
    if (needed == 0 || std::cmp_greater_equal(std::ranges::count_if(linked, is_host), needed))
      return false;
    if (needed > rules_.available(true))
      return Fail(Code::kLimit, "the kernel map cf_rules is full");
    return rules_.Reserve(needed).map([] { return true; });
  };
  for (const auto& [key, slot] : ceiling_keys_) {
    const auto& [cls, allow, exclude] = key;
    const ScopeSet hosts = HostsIn({allow, exclude});
    CF_ASSIGN(const bool missing, lacks(ceilings_.at(slot).rules, hosts));
    if (missing) LinkRules(slot, cls, hosts);
  }
  for (auto& [id, mirrored] : capabilities_) {
    const Capability& capability = graph.capabilities().at(id);
    const ScopeSet hosts = HostsIn(capability.scopes);
    CF_ASSIGN(const bool missing, lacks(mirrored.rules, hosts));
    if (missing) LinkRules(capability, hosts, mirrored);
  }
  return {};
}

void Mirror::AdoptRules() {
  for (const Slot slot : rules_.Adopt()) {
    const cf_rule& rule = rules_.At(slot);
    std::vector<Slot>* owner = &retired_.rules;
    if (rule.key.owner_kind == CF_OWNER_CEILING) {
      const auto ceiling = ceilings_.find(rule.key.owner);
      if (ceiling != ceilings_.end()) owner = &ceiling->second.rules;
    } else {
      const auto capability = capabilities_.find(maps_.capabilities[rule.capability].id);
      if (capability != capabilities_.end() && capability->second.slot == rule.capability) {
        owner = &capability->second.rules;
      }
    }
    owner->push_back(slot);
  }
  std::vector<bool> in_use(maps_.ceilings.size());
  for (const auto& [slot, ceiling] : ceilings_) in_use[slot] = true;
  ceiling_slots_.Adopt(in_use);
}

}  // namespace capfence
