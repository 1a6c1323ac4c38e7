#include "controller/services/trees.h"

#include "base/deadline.h"

namespace capfence {
namespace {

Result<ProtectedPaths> Search(const Principal& actor, const Trees& trees) {
  if (trees.found) return *trees.found;
  if (!May(actor, Action::kFollowLinks)) {
    return Fail(Code::kBadRequest,
                "the daemon reads no files for a user, so it can't find the git hooks and the like "
                "in a tree that is to be written: use the capfence command, or give "
                "protected_paths and searched");
  }
  return WithDeadline("search the trees of read_write for repositories",
                      [writable = trees.writable] { return FindProtectedPaths(writable); });
}

}  // namespace

Result<> ProtectTrees(const Principal& actor, const Trees& trees, GrantSet& grants) {
  for (const Scope& path : trees.read_only)
    CF_TRY(AddResolved(path, Use::kExclude, grants.terms.resolve, grants.read_only));
  if (grants.giver != nullptr || trees.writable.empty()) return {};
  CF_ASSIGN(const ProtectedPaths found, Search(actor, trees));
  grants.read_only.insert(grants.read_only.end(), found.paths.begin(), found.paths.end());
  grants.unsearched = found.unsearched;
  grants.read_only_names = ProtectedNames();
  return {};
}

}  // namespace capfence
