// Every epoch that was published, and which classes are stale under each.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <utility>

#include "graph/model.h"

namespace capfence {

class Epochs {
 public:
  using Map = std::map<EpochNumber, std::shared_ptr<const Epoch>>;

  void Add(std::shared_ptr<const Epoch> epoch);
  void MarkBound(EpochNumber number);

  const Map& all() const { return epochs_; }
  const Epoch& Latest() const { return *epochs_.rbegin()->second; }
  const Epoch& At(EpochNumber number) const { return *epochs_.at(number); }
  Result<const Epoch*> Find(EpochNumber number) const;
  bool WasBound(EpochNumber number) const { return bound_.contains(number); }
  // Each call that a bound epoch allows, and the earliest that does.
  const std::map<std::string, EpochNumber>& BoundSyscalls() const { return bound_syscalls_; }

  const Ceiling& CeilingOf(EpochNumber number, std::string_view group) const {
    return At(number).policy.CeilingFor(group);
  }

  // The classes that a later epoch narrows for the group, among epochs that any sandbox was ever
  // bound to. Nothing leaves that set, so a stale class stays stale.
  ClassSet Stale(EpochNumber number, std::string_view group) const;

 private:
  struct Staleness {
    ClassSet classes;
    size_t compared = 0;  // How much of binding_order_ it accounts for.
  };

  Map epochs_;
  std::set<EpochNumber> bound_;
  std::map<std::string, EpochNumber> bound_syscalls_;
  std::vector<EpochNumber> binding_order_;
  std::set<std::string, std::less<>> named_groups_;  // All the others fare alike.
  mutable std::map<std::pair<EpochNumber, std::string>, Staleness> staleness_;
};

}  // namespace capfence
