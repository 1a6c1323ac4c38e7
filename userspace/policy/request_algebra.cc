// The algebra of secrets and of HTTP requests. Each part of such a scope is one value or a tree of
// them, which no number of smaller parts can fill. So a scope is covered by a list only if one
// scope of that list holds all of it.
#include <algorithm>
#include <functional>

#include "policy/algebra.h"

namespace capfence {
namespace {

// Which reading of a path counts: see policy/url_path.h.
enum class Reading : uint8_t { kStrict, kLoose };

bool HoldsHost(const HostScope& outer, const HostScope& inner) {
  return outer.first_port <= inner.first_port && inner.last_port <= outer.last_port &&
         HoldsNames(outer, inner);
}

// A request that could lead anywhere is allowed only with the whole host, and any exclusion there
// stops it.
bool HoldsPath(const HttpScope& outer, const HttpScope& inner, Reading reading) {
  if (!inner.loose_path) return reading == Reading::kLoose || outer.path == "/";
  return reading == Reading::kStrict
             ? IsWithin(inner.path, outer.path)
             : outer.loose_path && IsWithin(*inner.loose_path, *outer.loose_path);
}

bool Holds(const Scope& outer, const Scope& inner, Reading reading) {
  if (outer.index() != inner.index()) return false;
  if (const auto* secret = std::get_if<SecretScope>(&outer))
    return secret->name.empty() || outer == inner;
  const auto& wide = std::get<HttpScope>(outer);
  const auto& narrow = std::get<HttpScope>(inner);
  return (wide.method.empty() || wide.method == narrow.method) &&
         HoldsHost(wide.host, narrow.host) && HoldsPath(wide, narrow, reading);
}

bool IsAllowed(const ScopeSet& set, const Scope& scope) {
  return std::ranges::any_of(
      set.allow, [&](const Scope& rule) { return Holds(rule, scope, Reading::kStrict); });
}

bool IsExcluded(const ScopeSet& set, const Scope& scope) {
  return std::ranges::any_of(
      set.exclude, [&](const Scope& rule) { return Holds(rule, scope, Reading::kLoose); });
}

// What both scopes hold.
std::optional<Scope> Meet(const Scope& a, const Scope& b, Reading reading) {
  if (Holds(a, b, reading)) return b;
  if (Holds(b, a, reading)) return a;
  const auto* one = std::get_if<HttpScope>(&a);
  const auto* other = std::get_if<HttpScope>(&b);
  if (one == nullptr || other == nullptr || !HostsOverlap(one->host, other->host) ||
      (!one->method.empty() && !other->method.empty() && one->method != other->method)) {
    return std::nullopt;
  }
  const bool deeper = HoldsPath(*one, *other, reading);
  if (!deeper && !HoldsPath(*other, *one, reading)) return std::nullopt;
  HttpScope both = deeper ? *other : *one;
  both.method = std::max(one->method, other->method);
  both.host = HoldsNames(one->host, other->host) ? other->host : one->host;
  both.host.first_port = std::max(one->host.first_port, other->host.first_port);
  both.host.last_port = std::min(one->host.last_port, other->host.last_port);
  return both;
}

// Appends `scope` unless the list holds it already, and drops what it holds.
void AddOutermost(Scope scope, Reading reading, std::vector<Scope>& list) {
  if (std::ranges::any_of(list, [&](const Scope& kept) { return Holds(kept, scope, reading); }))
    return;
  std::erase_if(list, [&](const Scope& kept) { return Holds(scope, kept, reading); });
  list.push_back(std::move(scope));
}

}  // namespace

bool IsRequestScope(const Scope& scope) {
  return std::holds_alternative<HttpScope>(scope) || std::holds_alternative<SecretScope>(scope);
}

bool RequestCovers(const ScopeSet& outer, const ScopeSet& inner) {
  return std::ranges::all_of(inner.allow, [&](const Scope& wanted) {
    const auto takes_nothing = [&](const Scope& exclusion) {
      const std::optional<Scope> taken = Meet(wanted, exclusion, Reading::kLoose);
      return !taken || IsExcluded(inner, *taken);
    };
    return IsExcluded(inner, wanted) ||
           (IsAllowed(outer, wanted) && std::ranges::all_of(outer.exclude, takes_nothing));
  });
}

void RequestIntersect(const ScopeSet& a, const ScopeSet& b, ScopeSet& out) {
  for (const Scope& one : a.allow) {
    for (const Scope& other : b.allow) {
      std::optional<Scope> both = Meet(one, other, Reading::kStrict);
      if (both && !IsExcluded(a, *both) && !IsExcluded(b, *both))
        AddOutermost(std::move(*both), Reading::kStrict, out.allow);
    }
  }
  for (const ScopeSet* set : {&a, &b}) {
    for (const Scope& exclusion : set->exclude) {
      if (std::ranges::any_of(out.allow, std::bind_front(RequestsOverlap, std::cref(exclusion))))
        AddOutermost(exclusion, Reading::kLoose, out.exclude);
    }
  }
}

bool RequestsOverlap(const Scope& a, const Scope& b) {
  return Meet(a, b, Reading::kLoose).has_value();
}

bool RequestContains(const ScopeSet& set, const Scope& object) {
  return IsAllowed(set, object) && !IsExcluded(set, object);
}

}  // namespace capfence
