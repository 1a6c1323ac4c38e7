// A place is a path, an abstract socket, "@*" or a whole class. Two places are disjoint or one
// holds the other. No list of the places within one adds up to it, since a path is an object
// itself, and "@*" also stands for the names that no scope mentions. So to compare two sets it is
// enough to test the places and the "**/name" rules that they name.
#include <algorithm>
#include <tuple>

#include "policy/algebra.h"

namespace capfence {
namespace {

using Places = std::vector<const Scope*>;
using Names = std::vector<const NameScope*>;

bool IsPlace(const Scope& scope) {
  return !std::holds_alternative<NetScope>(scope) && !std::holds_alternative<HostScope>(scope) &&
         !std::holds_alternative<NameScope>(scope) && !IsRequestScope(scope);
}

bool IsPath(const Scope* scope) { return std::holds_alternative<PathScope>(*scope); }

// With the end of a prefix as the least byte and the slash as the next, "/a*" comes before "/a",
// that before "/a/b", and that before "/a.b".
bool PathPrecedes(const PathScope& a, const PathScope& b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a.path, b.path);
  if (in_a == a.path.end() && in_b == b.path.end()) return a.prefix && !b.prefix;
  if (in_a == a.path.end() || in_b == b.path.end()) return in_b != b.path.end();
  if (*in_a == '/' || *in_b == '/') return *in_a == '/';
  return static_cast<uint8_t>(*in_a) < static_cast<uint8_t>(*in_b);
}

// In this order, what is within a place follows it directly.
bool Precedes(const Scope* a, const Scope* b) {
  if (a->index() != b->index()) return a->index() < b->index();
  if (const auto* first = std::get_if<PathScope>(a)) {
    return PathPrecedes(*first, std::get<PathScope>(*b));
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

bool NamePrecedes(const NameScope* a, const NameScope* b) {
  return a->is_pattern() != b->is_pattern() ? b->is_pattern() : a->name < b->name;
}

// Sorted, each once. The patterns come last.
Names NamesIn(Lists lists) {
  Names names;
  for (const auto* list : lists) {
    for (const Scope& scope : *list) {
      if (const auto* name = std::get_if<NameScope>(&scope)) names.push_back(name);
    }
  }
  std::ranges::sort(names, NamePrecedes);
  const auto same = [](const NameScope* a, const NameScope* b) { return *a == *b; };
  names.erase(std::unique(names.begin(), names.end(), same), names.end());
  return names;
}

// Whether `names` exclude all that `name` does. It ignores that hundreds of patterns could add up
// to another.
bool Excludes(const Names& names, const NameScope& name) {
  if (std::ranges::binary_search(names, &name, NamePrecedes)) return true;
  for (auto at = names.rbegin(); at != names.rend() && (*at)->is_pattern(); ++at) {
    const std::string_view start = (*at)->start();
    const std::string_view end = (*at)->end();
    const bool fits = name.is_pattern() || start.size() + end.size() <= name.name.size();
    if (fits && name.start().starts_with(start) && name.end().ends_with(end)) return true;
  }
  return false;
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
    rest.remove_prefix(name.size());
    const bool is_open = rest.empty() && std::get<PathScope>(place).prefix;
    if (Excludes(names, {std::string(name) + (is_open ? "/" : "")}) && !name.empty()) {
      return true;
    }
  }
  return false;
}

// A set, sorted so that many look-ups are quick. It points into the original.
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

bool IsWithin(const Scope& inner, const Scope& outer) {
  if (inner.index() != outer.index()) return false;
  if (const auto* top = std::get_if<PathScope>(&outer)) {
    const auto& [path, is_prefix] = std::get<PathScope>(inner);
    const size_t length = top->path.size();
    if (!path.starts_with(top->path)) return false;
    return top->prefix || length == 1 || (path.size() == length ? !is_prefix : path[length] == '/');
  }
  const auto* abstract = std::get_if<AbstractScope>(&outer);
  return (abstract != nullptr && abstract->any) || inner == outer;
}

bool HasPaths(const std::vector<Scope>& scopes) {
  return std::ranges::any_of(scopes, [](const Scope& scope) { return IsPath(&scope); });
}

bool PlaceCovers(const ScopeSet& outer, const ScopeSet& inner) {
  const Index out(outer);
  const Index in(inner);
  // Beneath any path that `inner` holds there can be every name that it doesn't exclude.
  const bool lacks_a_name = std::ranges::any_of(
      out.names, [&](const NameScope* name) { return !Excludes(in.names, *name); });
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
  for (const NameScope* name : names) out.exclude.emplace_back(*name);
}

bool PlaceContains(const ScopeSet& set, const Scope& object) {
  const auto holds = [&](const Scope& scope) { return IsWithin(object, scope); };
  return IsPlace(object) && std::ranges::any_of(set.allow, holds) &&
         std::ranges::none_of(set.exclude, holds) && !HasAnyName(object, NamesIn({&set.exclude}));
}

}  // namespace capfence
