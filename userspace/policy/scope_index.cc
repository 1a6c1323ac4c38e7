#include "policy/scope_index.h"

#include <algorithm>

namespace capfence {
namespace {

constexpr size_t kNoEntry = SIZE_MAX;

struct IndexKey {
  std::string operator()(const WholeScope&) const { return "w"; }
  std::string operator()(const NetScope& scope) const {
    std::string key = scope.ipv6 ? "6" : "4";
    for (size_t bit = 0; bit < scope.prefix; ++bit) {
      key += static_cast<char>('0' + (scope.address[bit / 8] >> (7 - bit % 8) & 1));
    }
    return key;
  }
  std::string operator()(const HostScope& scope) const {
    return fmt::format("h{}{}", std::string(scope.name.rbegin(), scope.name.rend()),
                       scope.name.empty() ? ""
                       : scope.beneath    ? "."
                                          : "$");
  }
  std::string operator()(const SecretScope& scope) const { return "s" + scope.name; }
  std::string operator()(const HttpScope& scope) const { return (*this)(scope.host); }
  std::string operator()(const PathScope& scope) const {
    return scope.prefix || scope.path == "/" ? scope.path : scope.path + "/";
  }
  std::string operator()(const NameScope&) const { return "/"; }  // It bears on every path.
  std::string operator()(const AbstractScope& scope) const { return "@" + scope.name; }
};

}  // namespace

ScopeIndex::ScopeIndex(const ScopeSet& set)
    : allow_(MakeList(set.allow)), exclude_(MakeList(set.exclude)) {}

ScopeIndex::List ScopeIndex::MakeList(const std::vector<Scope>& scopes) {
  List list;
  for (const Scope& scope : scopes) list.push_back({std::visit(IndexKey(), scope), list.size()});
  std::ranges::sort(list, {}, &Entry::key);
  for (size_t i = 0; i < list.size(); ++i) {
    size_t above = i == 0 ? kNoEntry : i - 1;
    while (above != kNoEntry && !list[i].key.starts_with(list[above].key))
      above = list[above].above;
    list[i].above = above;
  }
  return list;
}

std::vector<size_t> ScopeIndex::Near(const List& list, const std::vector<Scope>& scopes) {
  std::vector<size_t> positions;
  for (const Scope& scope : scopes) {
    const std::string key = std::visit(IndexKey(), scope);
    const auto first = std::ranges::lower_bound(list, key, {}, &Entry::key);
    for (auto at = first; at != list.end() && at->key.starts_with(key); ++at) {
      positions.push_back(at->position);
    }
    for (size_t at = first == list.begin() ? kNoEntry : first - list.begin() - 1; at != kNoEntry;
         at = list[at].above) {
      if (key.starts_with(list[at].key)) positions.push_back(list[at].position);
    }
  }
  std::ranges::sort(positions);
  positions.erase(std::unique(positions.begin(), positions.end()), positions.end());
  return positions;
}

}  // namespace capfence
