// What runs outside a sandbox without being asked, and so stays read-only in a tree that the
// sandbox may write. docs/guides/files.md lists it.
#pragma once

#include <vector>

#include "policy/scope.h"

namespace capfence {

struct ProtectedPaths {
  std::vector<Scope> paths;       // Resolved, as exceptions.
  std::vector<Scope> unsearched;  // The trees that were too large,
  std::vector<Scope> names;       // and the names that are read-only at any depth in those.
};

// It reads the file system, which may hang. Fails with `bad_scope` for a
// tree that is in no folder.
Result<ProtectedPaths> FindProtectedPaths(const std::vector<Scope>& trees);

}  // namespace capfence
