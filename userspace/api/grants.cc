#include "api/grants.h"

#include "api/views.h"
#include "base/text.h"

namespace capfence {
namespace {

// Where the epoch lets nothing run, the paths are still of use for data.
Result<std::vector<Scope>> AddPaths(const std::vector<std::string>& paths, bool writable,
                                    GrantSet& request) {
  CF_ASSIGN(std::vector<Scope> scopes, ParseScopes(Class::kFsRead, paths, Use::kAllow, {}));
  for (const Scope& scope : scopes) {
    request.grants.push_back({Class::kFsRead, scope});
    if (writable) request.grants.push_back({Class::kFsWrite, scope});
    request.implied.push_back({Class::kFsExec, scope});
  }
  return scopes;
}

Result<> AddGrants(const protocol::Strings& texts, std::vector<Grant>& grants) {
  for (const std::string& text : texts) {
    CF_ASSIGN(grants.emplace_back(), ParseGrant(text));
  }
  return {};
}

}  // namespace

Result<std::optional<ProtectedPaths>> ReadTreeSearch(const protocol::TreeSearch& search) {
  ProtectedPaths found;
  CF_ASSIGN(found.paths, ParseScopes(Class::kFsWrite, search.protected_paths, Use::kAllow, {}));
  CF_ASSIGN(found.unsearched,
            ParseScopes(Class::kFsWrite, search.unsearched_trees, Use::kAllow, {}));
  if (search.searched) return found;
  if (found.paths.empty() && found.unsearched.empty()) return std::nullopt;
  return Fail(Code::kBadRequest, "protected_paths and unsearched_trees count only with searched");
}

Result<Trees> ReadGrants(const Limits& limits, const protocol::Grants& request, GrantSet& grants) {
  grants.profiles = request.profiles;
  grants.secrets = request.secrets;
  CF_ASSIGN(grants.terms, TermsOf(request));
  CF_TRY(CheckGrantCount(limits,
                         request.grants.size() + request.optional_grants.size() +
                             request.read_only.size() + request.read_write.size(),
                         grants.terms));
  CF_TRY(CheckGrantCount(limits, request.exact_paths.size(), {}));
  for (const std::string& path : request.exact_paths) grants.exact_paths.push_back(Unescape(path));
  CF_TRY(AddGrants(request.grants, grants.grants));
  CF_TRY(AddGrants(request.optional_grants, grants.implied));
  Trees trees;
  CF_ASSIGN(trees.read_only, AddPaths(request.read_only, false, grants));
  CF_ASSIGN(trees.writable, AddPaths(request.read_write, true, grants));
  CF_ASSIGN(trees.found, ReadTreeSearch(request));
  return trees;
}

}  // namespace capfence
