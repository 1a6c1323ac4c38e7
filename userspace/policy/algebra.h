// The parts of scope_set.h's algebra. Each part handles some kinds of scope and ignores the others.
// Each Intersect appends the scopes of its part of the intersection to `out`.
#pragma once

#include "policy/scope_set.h"

namespace capfence {

// For NetScope. NetContains tests the first address and port of `object`.
bool NetCovers(const ScopeSet& outer, const ScopeSet& inner);
void NetIntersect(const ScopeSet& a, const ScopeSet& b, ScopeSet& out);
bool NetsOverlap(const NetScope& a, const NetScope& b);
bool NetContains(const ScopeSet& set, const NetScope& object);

// For HostScope.
bool HostCovers(const ScopeSet& outer, const ScopeSet& inner);
void HostIntersect(const ScopeSet& a, const ScopeSet& b, ScopeSet& out);
// This one looks only at the names, and not at the ports.
bool HoldsNames(const HostScope& outer, const HostScope& inner);
bool HostsOverlap(const HostScope& a, const HostScope& b);
bool HostContains(const ScopeSet& set, const HostScope& object);

// For SecretScope and HttpScope.
bool IsRequestScope(const Scope& scope);
bool RequestCovers(const ScopeSet& outer, const ScopeSet& inner);
void RequestIntersect(const ScopeSet& a, const ScopeSet& b, ScopeSet& out);
bool RequestsOverlap(const Scope& a, const Scope& b);
bool RequestContains(const ScopeSet& set, const Scope& object);

// For every other kind.
bool PlaceCovers(const ScopeSet& outer, const ScopeSet& inner);
void PlaceIntersect(const ScopeSet& a, const ScopeSet& b, ScopeSet& out);
bool PlaceContains(const ScopeSet& set, const Scope& object);

}  // namespace capfence
