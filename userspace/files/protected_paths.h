// What runs outside a sandbox without being asked, and so stays read-only in a tree that the
// sandbox may write. docs/guides/coding-agents.md lists it.
#pragma once

#include <vector>

#include "policy/scope.h"

namespace capfence {

struct ProtectedPaths {
  std::vector<Scope> paths;       // Resolved, as exceptions.
  std::vector<Scope> unsearched;  // The trees that were too large.
};

// The names that are read-only at any depth in such a tree.
std::vector<Scope> ProtectedNames();

// Whether the path is, or is in, one of those that are known by their names.
bool RunsOutside(std::string_view path);

// It reads the file system, which may hang. Fails with `bad_scope` for a
// tree that is in no folder.
Result<ProtectedPaths> FindProtectedPaths(const std::vector<Scope>& trees);

}  // namespace capfence
