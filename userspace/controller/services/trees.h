// Finds what stays read-only in the trees that a request lets a sandbox write.
#pragma once

#include <optional>
#include <vector>

#include "files/protected_paths.h"
#include "graph/authorize.h"
#include "graph/grant_set.h"

namespace capfence {

struct Trees {
  std::vector<Scope> read_only;         // The paths of --ro,
  std::vector<Scope> writable;          // and of --rw.
  std::optional<ProtectedPaths> found;  // By the caller, if it has searched them.
};

// The daemon touches no file for an agent or a user. As root it could read links that they may not,
// and a file system that hangs would hold up every other request.
inline LinkFollower LinkFollowerFor(const Principal& actor) {
  return May(actor, Action::kFollowLinks) ? FollowLinkInTime : LinkFollower();
}

// What is delegated has the giver's exceptions already, so it needs no search.
Result<> ProtectTrees(const Principal& actor, const Trees& trees, GrantSet& grants);

}  // namespace capfence
