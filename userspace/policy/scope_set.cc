#include "policy/scope_set.h"

#include <algorithm>
#include <set>

#include "policy/algebra.h"

namespace capfence {
namespace {

std::vector<Scope> WithoutDuplicates(std::vector<Scope> scopes) {
  if (scopes.size() < 2) return scopes;
  std::set<Scope> seen;
  std::vector<Scope> unique;
  for (Scope& scope : scopes) {
    if (seen.insert(scope).second) unique.push_back(std::move(scope));
  }
  return unique;
}

void ExcludeWildcards(std::vector<Scope>& exclude) {
  for (size_t i = 0, written = exclude.size(); i < written; ++i) {
    const auto* net = std::get_if<NetScope>(&exclude[i]);
    // A network whose address is zero holds the wildcard already.
    if (net == nullptr || net->address == NetScope{}.address) continue;
    NetScope wildcard = *net;
    wildcard.address = {};
    wildcard.prefix = wildcard.ipv6 ? 128 : 32;
    exclude.emplace_back(wildcard);
  }
}

}  // namespace

ScopeSet Everything(Class cls) {
  const ClassTraits& takes = TraitsOf(cls);
  ScopeSet all;
  if (takes.networks) all.allow = {NetScope{.ipv6 = false}, NetScope{.ipv6 = true}};
  if (takes.hosts) all.allow.emplace_back(HostScope{.beneath = true});
  if (takes.paths) all.allow.emplace_back(PathScope{"/"});
  if (takes.abstract_names) all.allow.emplace_back(AbstractScope{.any = true});
  if (takes.secrets) all.allow.emplace_back(SecretScope{});
  if (takes.requests) all.allow.emplace_back(HttpScope{.host = {.beneath = true}});
  if (!TakesScope(cls)) all.allow.emplace_back(WholeScope{});
  return all;
}

ScopeSet MakeScopeSet(Class cls, std::vector<Scope> allow, std::vector<Scope> exclude) {
  if (cls == Class::kNetBind) ExcludeWildcards(exclude);
  return {WithoutDuplicates(std::move(allow)), WithoutDuplicates(std::move(exclude))};
}

bool IsEmpty(const ScopeSet& set) {
  return set.exclude.empty() ? set.allow.empty() : Covers({}, set);
}

bool Covers(const ScopeSet& outer, const ScopeSet& inner) {
  if (inner.allow.empty() || outer == inner) return true;
  if (IsRequestScope(inner.allow.front())) return RequestCovers(outer, inner);
  return PlaceCovers(outer, inner) && NetCovers(outer, inner) && HostCovers(outer, inner);
}

ScopeSet Intersect(const ScopeSet& a, const ScopeSet& b) {
  ScopeSet both;
  if (!a.allow.empty() && IsRequestScope(a.allow.front())) {
    RequestIntersect(a, b, both);
    return both;
  }
  NetIntersect(a, b, both);
  HostIntersect(a, b, both);
  const auto is_network = [](const Scope& one) { return std::holds_alternative<NetScope>(one); };
  if (!std::ranges::all_of(a.allow, is_network)) PlaceIntersect(a, b, both);
  return both;
}

bool Overlap(const Scope& a, const Scope& b) {
  if (a.index() != b.index() || std::holds_alternative<NameScope>(a)) return false;
  if (const auto* net = std::get_if<NetScope>(&a)) return NetsOverlap(*net, std::get<NetScope>(b));
  if (const auto* host = std::get_if<HostScope>(&a))
    return HostsOverlap(*host, std::get<HostScope>(b));
  if (IsRequestScope(a)) return RequestsOverlap(a, b);
  return IsWithin(a, b) || IsWithin(b, a);
}

bool Contains(const ScopeSet& set, const Scope& object) {
  if (const auto* net = std::get_if<NetScope>(&object)) return NetContains(set, *net);
  if (const auto* host = std::get_if<HostScope>(&object)) return HostContains(set, *host);
  return IsRequestScope(object) ? RequestContains(set, object) : PlaceContains(set, object);
}

const HostScope* HostOf(const Scope& scope) {
  const auto* requests = std::get_if<HttpScope>(&scope);
  return requests != nullptr ? &requests->host : std::get_if<HostScope>(&scope);
}

ScopeSet HostsIn(const ScopeSet& set) {
  ScopeSet hosts;
  for (const Scope& scope : set.allow) {
    if (const HostScope* host = HostOf(scope)) hosts.allow.emplace_back(*host);
  }
  for (const Scope& scope : set.exclude) {
    const auto* requests = std::get_if<HttpScope>(&scope);
    const bool whole = requests == nullptr || (requests->method.empty() && requests->path == "/");
    if (const HostScope* host = HostOf(scope); host != nullptr && whole)
      hosts.exclude.emplace_back(*host);
  }
  return hosts;
}

std::vector<std::string> FormatScopes(std::span<const Scope> scopes) {
  std::vector<std::string> texts;
  for (const Scope& scope : scopes) {
    if (!std::holds_alternative<WholeScope>(scope)) texts.push_back(FormatScope(scope));
  }
  return texts;
}

}  // namespace capfence
