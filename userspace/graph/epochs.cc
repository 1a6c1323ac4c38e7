#include "graph/epochs.h"

namespace capfence {

void Epochs::Add(std::shared_ptr<const Epoch> epoch) {
  const EpochNumber number = epoch->number;
  for (const auto& [name, ceiling] : epoch->policy.groups) named_groups_.insert(name);
  epochs_.emplace(number, std::move(epoch));
}

void Epochs::MarkBound(EpochNumber number) {
  if (!bound_.insert(number).second) return;
  binding_order_.push_back(number);
  for (const std::string& call : At(number).policy.syscalls) {
    EpochNumber& earliest = bound_syscalls_.try_emplace(call, number).first->second;
    earliest = std::min(earliest, number);
  }
}

Result<const Epoch*> Epochs::Find(EpochNumber number) const {
  const auto found = epochs_.find(number);
  if (found == epochs_.end()) {
    return Fail(Code::kNotFound, "there is no epoch {}; the latest is {}", number, Latest().number);
  }
  return found->second.get();
}

ClassSet Epochs::Stale(EpochNumber number, std::string_view group) const {
  const Policy& earlier = At(number).policy;
  Staleness& known = staleness_[{number, std::string(named_groups_.contains(group) ? group : "")}];
  for (; known.compared < binding_order_.size(); ++known.compared) {
    const EpochNumber later = binding_order_[known.compared];
    if (later <= number) continue;
    known.classes |= Narrowed(earlier.CeilingFor(group), CeilingOf(later, group));
  }
  return known.classes;
}

}  // namespace capfence
