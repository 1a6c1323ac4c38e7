// The part of the set algebra that concerns HostScope. Other scopes are ignored.
#pragma once

#include "policy/scope_set.h"

namespace capfence {

bool HasHosts(const std::vector<Scope>& scopes);

bool HostCovers(const ScopeSet& outer, const ScopeSet& inner);

// Appends the scopes of the intersection to `out`.
void HostIntersect(const ScopeSet& a, const ScopeSet& b, ScopeSet& out);

bool HostsOverlap(const HostScope& a, const HostScope& b);

bool HostContains(const ScopeSet& set, const HostScope& object);

}  // namespace capfence
