// Exact set algebra on the objects of one class.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "policy/scope.h"

namespace capfence {

// What some scope of `allow` covers and no scope of `exclude` does. A policy's ceiling and a
// capability's reach are both of this shape.
struct ScopeSet {
  std::vector<Scope> allow;
  std::vector<Scope> exclude;
  bool operator==(const ScopeSet&) const = default;
};

// Every object of the class.
ScopeSet Everything(Class cls);

// Builds a set and drops duplicates, keeping the order. A socket bound to 0.0.0.0 or [::] takes
// traffic for every local address of its family, so for net:bind each exclusion also excludes
// that wildcard, at the same ports. Building a set again from its own parts changes nothing.
ScopeSet MakeScopeSet(Class cls, std::vector<Scope> allow, std::vector<Scope> exclude);

bool IsEmpty(const ScopeSet& set);

// Whether every object of `inner` is in `outer`.
bool Covers(const ScopeSet& outer, const ScopeSet& inner);

// The objects in both, with no scope that adds nothing. Empty sets come out with no scopes at all.
// Networks crossed with port ranges can need a scope for each pair, one from `a` and one from `b`.
ScopeSet Intersect(const ScopeSet& a, const ScopeSet& b);

// Whether two scopes have an object in common. A NameScope has none.
bool Overlap(const Scope& a, const Scope& b);

// For paths and abstract names. False for scopes of different kinds.
bool IsWithin(const Scope& inner, const Scope& outer);

bool HasPaths(const std::vector<Scope>& scopes);
bool HasHosts(const std::vector<Scope>& scopes);

// The host of a HostScope or an HttpScope, and otherwise null.
const HostScope* HostOf(const Scope& scope);
// The host names and ports to which `set` allows a connection, or at least some request.
ScopeSet HostsIn(const ScopeSet& set);

// Whether `set` holds one object: an address or a host and a port, a request, a secret, an abstract
// name, or a path itself (not what is beneath it).
bool Contains(const ScopeSet& set, const Scope& object);

// The text of each scope. WholeScope has none, and is left out.
std::vector<std::string> FormatScopes(std::span<const Scope> scopes);

}  // namespace capfence
