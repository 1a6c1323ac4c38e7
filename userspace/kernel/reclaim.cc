// The part of Mirror that takes entries back, off the commit path.
#include "kernel/mirror.h"

namespace capfence {
namespace {

void Append(std::vector<Slot>& to, const std::vector<Slot>& from) {
  to.insert(to.end(), from.begin(), from.end());
}

template <typename Entry>
void Clear(std::span<Entry> table, const std::vector<Slot>& slots, SlotPool& pool) {
  for (const Slot slot : slots) {
    table[slot] = {};
    pool.Return(slot);
  }
}

}  // namespace

bool Mirror::Garbage::empty() const {
  return sandboxes.empty() && bindings.empty() && ceilings.empty() && capabilities.empty() &&
         rules.empty();
}

void Mirror::Forget(std::span<const SandboxId> sandboxes,
                    std::span<const CapabilityId> capabilities) {
  for (const SandboxId id : sandboxes) {
    const std::lock_guard lock(*mutex_);
    retired_.sandboxes.push_back(SlotOf(id));
    retired_.bindings.push_back(static_cast<Slot>(EntryOf(id).binding));
    sandboxes_.erase(id);
  }
  for (const CapabilityId id : capabilities) {
    const std::lock_guard lock(*mutex_);
    const auto mirrored = capabilities_.extract(id);
    retired_.capabilities.push_back(mirrored.mapped().slot);
    Append(retired_.rules, mirrored.mapped().rules);
  }
}

bool Mirror::Reclaim() {
  if (grace_.started()) {
    if (!grace_.HasEnded()) return true;
    if (grace_.Finish()) EndGracePeriod();
  }
  if (unneeded_.empty()) {
    const std::lock_guard lock(*mutex_);
    std::swap(unneeded_, retired_);
  }
  if (unneeded_.empty() && unlinked_.empty()) return false;
  grace_.Start();
  return true;
}

Result<> Mirror::ReclaimAll() {
  while (grace_.started() || Reclaim()) {
    if (!grace_.Finish()) return Fail(Code::kSystem, "cannot wait for the running hooks");
    EndGracePeriod();
  }
  return {};
}

void Mirror::EndGracePeriod() {
  Free(unlinked_);
  unlinked_ = std::exchange(unneeded_, {});
  for (const Slot slot : unlinked_.bindings) ReleaseCeilings(maps_.bindings[slot], unlinked_);
  for (const Slot slot : unlinked_.sandboxes) AtomicStore(maps_.sandboxes[slot].id, 0);
  rules_.Unlink(unlinked_.rules);
}

void Mirror::ReleaseCeilings(const cf_binding& binding, Garbage& garbage) {
  for (const cf_class_terms& terms : binding.classes) {
    std::unique_lock lock(*mutex_);
    if (terms.ceiling == 0 || --ceiling_users_[terms.ceiling] > 0) continue;
    lock.unlock();
    const auto ceiling = ceilings_.extract(terms.ceiling);
    ceiling_keys_.erase(ceiling.mapped().key);
    garbage.ceilings.push_back(terms.ceiling);
    Append(garbage.rules, ceiling.mapped().rules);
  }
}

void Mirror::Free(const Garbage& garbage) {
  for (const Slot slot : garbage.sandboxes) sandbox_slots_.Return(slot);
  for (const Slot slot : garbage.bindings) {
    const std::lock_guard lock(*mutex_);
    Clear(maps_.bindings, {slot}, binding_slots_);
  }
  Clear(maps_.ceilings, garbage.ceilings, ceiling_slots_);
  Clear(maps_.capabilities, garbage.capabilities, capability_slots_);
  for (const Slot slot : garbage.rules) rules_.Free(slot);
}

}  // namespace capfence
