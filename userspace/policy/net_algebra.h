// The part of the set algebra that concerns NetScope. Scopes of other kinds are ignored.
#pragma once

#include "policy/scope_set.h"

namespace capfence {

bool NetCovers(const ScopeSet& outer, const ScopeSet& inner);

// Appends the scopes of the intersection to `out`.
void NetIntersect(const ScopeSet& a, const ScopeSet& b, ScopeSet& out);

bool NetsOverlap(const NetScope& a, const NetScope& b);

// Whether `set` holds the first address and port of `object`.
bool NetContains(const ScopeSet& set, const NetScope& object);

}  // namespace capfence
