// Keeps release 0.1.0 from misreading a policy that a later release shares.
#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

#include "fleet/records.h"

namespace capfence::fleet {
namespace {

constexpr std::string_view kNeedsUpgrade = "\n[needs_capfence_0_2]\n";

bool HasWildcard(const Scope& scope) {
  const auto* name = std::get_if<NameScope>(&scope);
  const auto* place = std::get_if<PathScope>(&scope);
  return (name != nullptr && name->is_pattern()) || (place != nullptr && place->prefix);
}

// Each host resolves its own links, so this doesn't ask whether the rules overlap here.
bool IsMisread(const Ceiling& ceiling, const Ceiling& base) {
  const auto is_misread = [&](Class cls) {
    const ScopeSet& scopes = ceiling[cls].scopes;
    return std::ranges::any_of(scopes.allow, HasWildcard) ||
           std::ranges::any_of(scopes.exclude, HasWildcard) ||
           (!base[cls].scopes.exclude.empty() && ceiling[cls].allowed && ceiling[cls] != base[cls]);
  };
  return std::ranges::any_of(kAllClasses, is_misread) ||
         (!ceiling[Class::kFsRead].scopes.exclude.empty() && ceiling[Class::kFsWrite].allowed);
}

bool IsMisread(const Epoch& epoch) {
  const Policy& policy = epoch.policy;
  const auto in_group = [&](const auto& group) { return IsMisread(group.second, policy.base); };
  const auto in_profile = [](const auto& profile) {
    return std::ranges::any_of(profile.second, HasWildcard, &Grant::scope);
  };
  return IsMisread(policy.base, policy.base) || std::ranges::any_of(policy.groups, in_group) ||
         std::ranges::any_of(policy.profiles, in_profile) ||
         epoch.text.find("inherit_deny") != std::string::npos ||
         boost::algorithm::icontains(epoch.text, kLocalhost);
}

}  // namespace

std::string SharedText(const Epoch& epoch) {
  return epoch.deny_reach == DenyReach::kWide && IsMisread(epoch)
             ? epoch.text + std::string(kNeedsUpgrade)
             : epoch.text;
}

Epoch FromSharedText(std::string_view text) {
  if (!text.ends_with(kNeedsUpgrade))
    return {.text = std::string(text), .deny_reach = DenyReach::kOwnTable};
  return {.text = std::string(text.substr(0, text.size() - kNeedsUpgrade.size()))};
}

}  // namespace capfence::fleet
