#include "graph/epochs.h"

namespace capfence {

void Epochs::Add(std::shared_ptr<const Epoch> epoch) {
  const EpochNumber number = epoch->number;
  epochs_.emplace(number, std::move(epoch));
}

void Epochs::MarkBound(EpochNumber number) {
  bound_.insert(number);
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
  constexpr size_t kMostRemembered = 65536;
  if (narrowed_.size() > kMostRemembered) narrowed_.clear();

  const Ceiling& earlier = CeilingOf(number, group);
  ClassSet stale;
  for (auto bound = bound_.upper_bound(number); bound != bound_.end(); ++bound) {
    const Ceiling& later = CeilingOf(*bound, group);
    const auto [known, is_new] = narrowed_.try_emplace({&earlier, &later});
    if (is_new) known->second = Narrowed(earlier, later);
    stale |= known->second;
  }
  return stale;
}

}  // namespace capfence
