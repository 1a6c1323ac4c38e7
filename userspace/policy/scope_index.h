// Finds the few scopes of a large set that have any bearing on another scope.
#pragma once

#include <string>
#include <vector>

#include "policy/scope_set.h"

namespace capfence {

class ScopeIndex {
 public:
  explicit ScopeIndex(const ScopeSet& set);

  // The positions, in each list of the set, of what may overlap one of `scopes`. In order.
  std::vector<size_t> AllowsNear(const std::vector<Scope>& scopes) const {
    return Near(allow_, scopes);
  }
  std::vector<size_t> ExclusionsNear(const std::vector<Scope>& scopes) const {
    return Near(exclude_, scopes);
  }

 private:
  // Two scopes can overlap only if the key of one starts the other's.
  struct Entry {
    std::string key;
    size_t position = 0;
    size_t above = 0;  // The nearest entry before this whose key starts this one's, if any.
  };
  using List = std::vector<Entry>;

  static List MakeList(const std::vector<Scope>& scopes);
  static std::vector<size_t> Near(const List& list, const std::vector<Scope>& scopes);

  List allow_;
  List exclude_;
};

}  // namespace capfence
