// The part of the set algebra that concerns every scope but NetScope and HostScope, which are
// ignored.
#pragma once

#include "policy/scope_set.h"

namespace capfence {

// For two places. False for scopes of different kinds.
bool IsWithin(const Scope& inner, const Scope& outer);

bool HasPaths(const std::vector<Scope>& scopes);

bool PlaceCovers(const ScopeSet& outer, const ScopeSet& inner);

// Appends the scopes of the intersection to `out`.
void PlaceIntersect(const ScopeSet& a, const ScopeSet& b, ScopeSet& out);

bool PlaceContains(const ScopeSet& set, const Scope& object);

}  // namespace capfence
