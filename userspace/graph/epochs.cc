#include "graph/epochs.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace capfence {
namespace {

template <typename Value>
Value OrThrow(Result<Value> result) {
  if (!result) throw std::runtime_error(result.error().detail);
  return std::move(*result);
}

}  // namespace

void Epochs::Add(std::shared_ptr<const Epoch> epoch) {
  AddStored({epoch->number, epoch->published_at, {epoch, &epoch->policy.syscalls}});
  loaded_.push_back(epoch->number);
  epochs_.at(epoch->number).loaded = std::move(epoch);
}

void Epochs::AddStored(const StoredEpoch& epoch) {
  auto list = lists_.find(*epoch.syscalls);
  if (list == lists_.end()) {
    list =
        lists_.emplace(*epoch.syscalls, std::make_shared<const SyscallSet>(*epoch.syscalls)).first;
  }
  epochs_.emplace(epoch.number, Entry{epoch.published_at, list->second});
}

void Epochs::MarkBound(EpochNumber number) {
  if (!bound_.insert(number).second) return;
  binding_order_.push_back(number);
  for (const std::string& call : SyscallsOf(number)) {
    EpochNumber& earliest = bound_syscalls_.try_emplace(call, number).first->second;
    earliest = std::min(earliest, number);
  }
}

void Epochs::Unload(const std::set<EpochNumber>& used) {
  if (!loader_) return;
  const EpochNumber latest = epochs_.rbegin()->first;
  std::vector<EpochNumber> spare;
  for (const EpochNumber number : std::exchange(loaded_, {}))
    (used.contains(number) || number == latest ? loaded_ : spare).push_back(number);
  in_use_ = loaded_.size();
  const auto end = spare.end() - static_cast<ptrdiff_t>(std::min(spare.size(), kSpare / 2));
  for (auto number = spare.begin(); number != end; ++number) epochs_.at(*number).loaded.reset();
  loaded_.insert(loaded_.end(), end, spare.end());
}

Result<std::shared_ptr<const Epoch>> Epochs::Fetch(EpochNumber number) const {
  if (const auto& loaded = epochs_.at(number).loaded) return loaded;
  CF_ASSIGN(Epoch epoch, loader_(number));
  return std::make_shared<const Epoch>(std::move(epoch));
}

const Epoch& Epochs::At(EpochNumber number) const { return *OrThrow(Find(number)); }

Result<const Epoch*> Epochs::Find(EpochNumber number) const {
  const auto found = epochs_.find(number);
  if (found == epochs_.end()) {
    return Fail(Code::kNotFound, "there is no epoch {}; the latest is {}", number,
                epochs_.rbegin()->first);
  }
  if (!found->second.loaded) {
    CF_ASSIGN(found->second.loaded, Fetch(number));
    loaded_.push_back(number);
  }
  return found->second.loaded.get();
}

const Epochs::Staleness& Epochs::StalenessOf(EpochNumber number) const {
  Staleness& known = staleness_[number];
  for (; known.compared < binding_order_.size(); ++known.compared) {
    if (binding_order_[known.compared] <= number) continue;
    const Policy& earlier = At(number).policy;
    const std::shared_ptr<const Epoch> later = OrThrow(Fetch(binding_order_[known.compared]));
    for (const Policy* policy : {&earlier, &later->policy}) {
      for (const auto& [name, ceiling] : policy->groups)
        known.groups.try_emplace(name, known.others);
    }
    const ClassSet for_others = Narrowed(earlier.base, later->policy.base);
    known.others |= for_others;
    for (auto& [name, classes] : known.groups) {
      classes |= NarrowedFor(name, earlier, later->policy, for_others);
    }
  }
  return known;
}

ClassSet Epochs::Stale(EpochNumber number, std::string_view group) const {
  const Staleness& known = StalenessOf(number);
  const auto named = known.groups.find(group);
  return named != known.groups.end() ? named->second : known.others;
}

std::vector<std::string> Epochs::GroupsSince(EpochNumber number) const {
  std::set<std::string> names;
  for (const auto& [name, classes] : StalenessOf(number).groups) names.insert(name);
  for (const auto& [name, ceiling] : At(number).policy.groups) names.insert(name);
  return {names.begin(), names.end()};
}

}  // namespace capfence
