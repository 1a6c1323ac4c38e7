// Every epoch that was published, and which classes are stale under each. Those that nothing uses
// are only in the store, and are read again when asked for.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <utility>

#include "graph/model.h"

namespace capfence {

// What is known of an epoch without reading its policy.
struct StoredEpoch {
  EpochNumber number = 0;
  std::string published_at;
  std::shared_ptr<const SyscallSet> syscalls;
};

class Epochs {
 public:
  using Loader = std::function<Result<Epoch>(EpochNumber)>;
  struct Entry {
    std::string published_at;
    std::shared_ptr<const SyscallSet> syscalls;
    mutable std::shared_ptr<const Epoch> loaded;
  };
  // How many stay loaded beside those that are in use.
  static constexpr size_t kSpare = 8;

  void Add(std::shared_ptr<const Epoch> epoch);
  void AddStored(const StoredEpoch& epoch);
  void MarkBound(EpochNumber number);
  void SetLoader(Loader loader) { loader_ = std::move(loader); }
  bool HasManyLoaded() const { return loaded_.size() > in_use_ + kSpare; }
  void Unload(const std::set<EpochNumber>& used);

  const std::map<EpochNumber, Entry>& all() const { return epochs_; }
  const Epoch& Latest() const { return At(epochs_.rbegin()->first); }
  // It changes nothing for an epoch that a sandbox is bound to. It throws if the store is damaged.
  const Epoch& At(EpochNumber number) const;
  Result<const Epoch*> Find(EpochNumber number) const;
  const SyscallSet& SyscallsOf(EpochNumber number) const { return *epochs_.at(number).syscalls; }
  bool WasBound(EpochNumber number) const { return bound_.contains(number); }
  // Each call that a bound epoch allows, and the earliest that does.
  const std::map<std::string, EpochNumber>& BoundSyscalls() const { return bound_syscalls_; }

  const Ceiling& CeilingOf(EpochNumber number, std::string_view group) const {
    return At(number).policy.CeilingFor(group);
  }

  // The classes that a later epoch narrows for the group, among epochs that any sandbox was ever
  // bound to. Nothing leaves that set, so a stale class stays stale.
  ClassSet Stale(EpochNumber number, std::string_view group) const;
  // The groups that this epoch or such a later one names. All others have the same stale classes.
  std::vector<std::string> GroupsSince(EpochNumber number) const;

 private:
  struct Staleness {
    ClassSet others;
    std::map<std::string, ClassSet, std::less<>> groups;
    size_t compared = 0;  // How much of binding_order_ it accounts for.
  };

  const Staleness& StalenessOf(EpochNumber number) const;
  Result<std::shared_ptr<const Epoch>> Fetch(EpochNumber number) const;

  std::map<EpochNumber, Entry> epochs_;
  Loader loader_;
  mutable std::vector<EpochNumber> loaded_;  // In the order of loading.
  size_t in_use_ = 0;
  std::set<EpochNumber> bound_;
  std::map<std::string, EpochNumber> bound_syscalls_;
  std::vector<EpochNumber> binding_order_;
  std::map<SyscallSet, std::shared_ptr<const SyscallSet>> lists_;  // Epochs mostly share theirs.
  mutable std::map<EpochNumber, Staleness> staleness_;
};

}  // namespace capfence
