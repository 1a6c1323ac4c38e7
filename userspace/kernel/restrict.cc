// The part of Mirror that commits a restriction ahead of the graph and the store. It touches no
// file, and no entry that the restriction does not change.
#include <boost/unordered/unordered_flat_set.hpp>

#include "kernel/mirror.h"

namespace capfence {

InForce Mirror::WhatIsInForce() const {
  const auto has_sandbox = [this](SandboxId id) {
    const auto slot = sandboxes_.find(id);
    if (slot == sandboxes_.end()) return false;
    const cf_sandbox& entry = maps_.sandboxes[slot->second];
    return entry.destroyed_at == kNever && BindingInForce(entry) != 0;
  };
  const auto has_capability = [this](CapabilityId id) {
    const auto mirrored = capabilities_.find(id);
    if (mirrored == capabilities_.end()) return false;
    const cf_capability& entry = maps_.capabilities[mirrored->second.slot];
    return entry.from != CF_STAGED && entry.revoked_at == kNever;
  };
  return {has_sandbox, has_capability};
}

cf_binding Mirror::Restricted(const Graph& graph, const Sandbox& sandbox, bool suspended,
                              const boost::unordered_flat_set<CapabilityId>& revoked) const {
  cf_binding next = maps_.bindings[BindingInForce(EntryOf(sandbox.id))];
  next.suspended |= suspended ? 1 : 0;
  EffectivePolicy effective{&graph.epochs().CeilingOf(next.epoch, sandbox.group)};
  for (size_t i = 0; i < kClassCount; ++i) effective.stale[i] = next.classes[i].stale != 0;
  const ClassSet required = effective.Required();
  if (revoked.empty() || required.none()) return next;
  const InForce in_force = WhatIsInForce();
  for (const Capability* held : graph.HeldBy(sandbox.id)) {
    if (required[IndexOf(held->cls)] && !revoked.contains(held->id) &&
        in_force.capability(held->id)) {
      effective.Count(*held);
    }
  }
  for (const Class cls : kAllClasses) {
    cf_class_terms& terms = next.classes[IndexOf(cls)];
    terms = TermsOf(effective, cls, terms.ceiling);
  }
  return next;
}

// If a commit has staged a binding, the new one goes behind it in the chain, as the one in force.
void Mirror::ReplaceBinding(cf_sandbox& entry, const cf_binding& binding) {
  const Slot slot = AddBinding(binding);
  retired_.bindings.push_back(binding.previous);
  if (entry.binding == binding.previous) {
    AtomicStore(entry.binding, slot);
  } else {
    AtomicStore(maps_.bindings[entry.binding].previous, slot);
  }
}

bool Mirror::CommitAhead(const Graph& graph, const Change& change,
                         const std::function<bool()>& journal) {
  const bool suspends = change.kind == ChangeKind::kSuspend;
  const boost::unordered_flat_set<CapabilityId> revoked(
      change.revoked.begin(), change.revoked.end(), change.revoked.size());
  const std::vector<SandboxId> touched = graph.Touched(change);
  std::vector<cf_binding> bindings;
  for (const SandboxId id : touched) {
    cf_binding next = Restricted(graph, graph.sandboxes().at(id), suspends, revoked);
    next.from = change.fence;
    next.previous = BindingInForce(EntryOf(id));
    if (!SameTerms(maps_.bindings[next.previous], next)) bindings.push_back(next);
  }
  if (bindings.size() + reserved_bindings_ > binding_slots_.available() || !journal()) return false;

  for (const Sandbox& sandbox : change.sandboxes) {
    if (suspends) break;
    AtomicStore(EntryOf(sandbox.id).launch_epoch, kNever);
    AtomicStore(EntryOf(sandbox.id).destroyed_at, change.fence);
  }
  for (const CapabilityId id : change.revoked) {
    const Capability& capability = graph.capabilities().at(id);
    AtomicStore(maps_.capabilities[capabilities_.at(id).slot].revoked_at, change.fence);
    if (__u64* word = NarrowedWord(capability.holder, capability.cls))
      AtomicStore(*word, change.fence);
  }
  for (const cf_binding& binding : bindings) {
    for (const Class cls : {Class::kFsRead, Class::kFsWrite}) {
      if (MayNarrow(maps_.bindings[binding.previous], binding, cls)) {
        AtomicStore(*NarrowedWord(binding.sandbox_id, cls), change.fence);
      }
    }
    ReplaceBinding(EntryOf(binding.sandbox_id), binding);
  }
  for (const SandboxId id : touched) AtomicStore(EntryOf(id).changed, change.fence);
  Checkpoint("staged");
  Commit(change.fence);
  return true;
}

}  // namespace capfence
