// A place is a path, an abstract socket, "@*" or a whole class. Places nest, and no list of the
// places within one fills it: a path is an object itself, and "@*" stands for a name that no scope
// mentions. So two sets that differ do so at a place that one of them names, or in a "**/name".
#include "policy/place_algebra.h"

#include <algorithm>

namespace capfence {
namespace {

using Places = std::vector<const Scope*>;
using Names = std::vector<std::string_view>;

bool IsPlace(const Scope& scope) {
  return !std::holds_alternative<NetScope>(scope) && !std::holds_alternative<HostScope>(scope) &&
         !std::holds_alternative<NameScope>(scope);
}

bool IsPath(const Scope* scope) { return std::holds_alternative<PathScope>(*scope); }

bool IsWithin(const Scope& inner, const Scope& outer) {
  if (inner.index() != outer.index()) return false;
  if (const auto* top = std::get_if<PathScope>(&outer)) {
    const std::string& path = std::get<PathScope>(inner).path;
    const size_t length = top->path.size();
    return path.starts_with(top->path) &&
           (length == 1 || path.size() == length || path[length] == '/');
  }
  const auto* abstract = std::get_if<AbstractScope>(&outer);
  return (abstract != nullptr && abstract->any) || inner == outer;
}

// With the slash as the least byte, "/a/b" comes before "/a.b".
bool PathPrecedes(std::string_view a, std::string_view b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  if (in_a == a.end() || in_b == b.end()) return in_b != b.end();
  if (*in_a == '/' || *in_b == '/') return *in_a == '/';
  return static_cast<uint8_t>(*in_a) < static_cast<uint8_t>(*in_b);
}

// In this order, what is within a place follows it directly.
bool Precedes(const Scope* a, const Scope* b) {
  if (a->index() != b->index()) return a->index() < b->index();
  if (const auto* first = std::get_if<PathScope>(a)) {
    return PathPrecedes(first->path, std::get<PathScope>(*b).path);
  }
  if (const auto* first = std::get_if<AbstractScope>(a)) {
    const auto& second = std::get<AbstractScope>(*b);
    return first->any || second.any ? !second.any : first->name < second.name;
  }
  return false;
}

using Lists = std::initializer_list<const std::vector<Scope>*>;

Places PlacesOf(Lists lists) {
  Places places;
  for (const auto* list : lists) {
    for (const Scope& scope : *list) {
      if (IsPlace(scope)) places.push_back(&scope);
    }
  }
  return places;
}

// Sorted, each once.
Names NamesIn(Lists lists) {
  Names names;
  for (const auto* list : lists) {
    for (const Scope& scope : *list) {
      if (const auto* name = std::get_if<NameScope>(&scope)) names.emplace_back(name->name);
    }
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

// Sorted, without those that are within another.
Places Outermost(Places places) {
  std::ranges::sort(places, Precedes);
  Places tops;
  for (const Scope* place : places) {
    if (tops.empty() || !IsWithin(*place, *tops.back())) tops.push_back(place);
  }
  return tops;
}

bool IsWithinAny(const Scope& place, const Places& outermost) {
  const auto after = std::ranges::upper_bound(outermost, &place, Precedes);
  return after != outermost.begin() && IsWithin(place, **std::prev(after));
}

bool HasAnyName(const Scope& place, const Names& names) {
  if (names.empty() || !IsPath(&place)) return false;
  std::string_view rest = std::get<PathScope>(place).path;
  while (!rest.empty()) {
    rest.remove_prefix(1);
    const std::string_view name = rest.substr(0, rest.find('/'));
    if (std::ranges::binary_search(names, name)) return true;
    rest.remove_prefix(name.size());
  }
  return false;
}

// A set made ready for many questions. It points into the set.
struct Index {
  explicit Index(const ScopeSet& set)
      : allowed(Outermost(PlacesOf({&set.allow}))),
        excluded(Outermost(PlacesOf({&set.exclude}))),
        names(NamesIn({&set.exclude})) {}

  bool Holds(const Scope& place) const {
    return IsWithinAny(place, allowed) && !IsWithinAny(place, excluded) &&
           !HasAnyName(place, names);
  }

  Places allowed;
  Places excluded;
  Names names;
};

}  // namespace

bool HasPaths(const std::vector<Scope>& scopes) {
  return std::ranges::any_of(scopes, [](const Scope& scope) { return IsPath(&scope); });
}

bool PlaceCovers(const ScopeSet& outer, const ScopeSet& inner) {
  const Index out(outer);
  const Index in(inner);
  // Beneath any path that `inner` holds there can be every name that it doesn't exclude.
  const bool lacks_a_name = !std::ranges::includes(in.names, out.names);
  for (const Scope* place : in.allowed) {
    if (in.Holds(*place) && (!out.Holds(*place) || (lacks_a_name && IsPath(place)))) return false;
  }
  return std::ranges::none_of(out.excluded, [&](const Scope* place) { return in.Holds(*place); });
}

void PlaceIntersect(const ScopeSet& a, const ScopeSet& b, ScopeSet& out) {
  const Index in_a(a);
  const Index in_b(b);
  Places shared = PlacesOf({&a.allow, &b.allow});
  std::erase_if(shared, [&](auto* place) { return !in_a.Holds(*place) || !in_b.Holds(*place); });
  const Places allowed = Outermost(std::move(shared));
  for (const Scope* place : allowed) out.allow.push_back(*place);

  const Names names = NamesIn({&a.exclude, &b.exclude});
  for (const Scope* place : Outermost(PlacesOf({&a.exclude, &b.exclude}))) {
    if (IsWithinAny(*place, allowed) && !HasAnyName(*place, names)) out.exclude.push_back(*place);
  }
  if (std::ranges::none_of(allowed, IsPath)) return;
  for (const std::string_view name : names) out.exclude.emplace_back(NameScope{std::string(name)});
}

bool PlaceContains(const ScopeSet& set, const Scope& object) {
  const auto holds = [&](const Scope& scope) { return IsWithin(object, scope); };
  return IsPlace(object) && std::ranges::any_of(set.allow, holds) &&
         std::ranges::none_of(set.exclude, holds) && !HasAnyName(object, NamesIn({&set.exclude}));
}

}  // namespace capfence
