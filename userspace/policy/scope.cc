#include "policy/scope.h"

#include "base/text.h"
#include "policy/policy.h"
#include "policy/scope_text.h"
#include "policy/spelling.h"

namespace capfence {
namespace {

Result<Scope> ParseSecretName(std::string_view text) {
  if (text == "*") return SecretScope{};
  if (CheckName("secret", text)) return SecretScope{std::string(text)};
  return Fail(Code::kBadScope, "it is not the name of a secret");
}

Result<Scope> ParseForClass(Class cls, std::string_view text, Use use) {
  if (!TakesScope(cls)) {
    if (text.empty() && use == Use::kAllow) return WholeScope{};
    return Fail(Code::kBadScope, "the class takes no scope");
  }
  if (text.empty()) return Fail(Code::kBadScope, "it is empty");
  if (TrimStart(text) != text) return Fail(Code::kBadScope, "it starts with white space");
  if (TrimEnd(text) != text) return Fail(Code::kBadScope, "it ends with white space");
  if (TraitsOf(cls).secrets) return ParseSecretName(text);
  if (TraitsOf(cls).requests) return ParseHttp(text);
  if (TraitsOf(cls).hosts && LooksLikeHost(text)) return ParseHost(text);
  if (TraitsOf(cls).networks) return ParseNet(text);
  return ParsePlace(cls, text, use);
}

struct Formatter {
  std::string operator()(const WholeScope&) const { return ""; }
  std::string operator()(const NetScope& scope) const { return FormatNet(scope); }
  std::string operator()(const HostScope& scope) const { return FormatHost(scope); }
  std::string operator()(const SecretScope& scope) const {
    return scope.name.empty() ? "*" : scope.name;
  }
  std::string operator()(const HttpScope& scope) const { return FormatHttp(scope); }
  std::string operator()(const PathScope& scope) const {
    return PathScopeText(scope.path) + (scope.prefix ? "*" : "");
  }
  std::string operator()(const NameScope& scope) const {
    return fmt::format("{}{}", kAnyDepth, FormatName(scope));
  }
  std::string operator()(const AbstractScope& scope) const {
    return fmt::format("@{}", scope.any ? "*" : PathScopeText(scope.name));
  }
};

}  // namespace

Result<Scope> ParseScope(Class cls, std::string_view text, Use use) {
  Result<Scope> scope = ParseForClass(cls, text, use);
  if (scope) return scope;
  return Fail(Code::kBadScope, "bad {} scope {}: {}", NameOf(cls), Quote(text),
              scope.error().detail);
}

std::string FormatScope(const Scope& scope) { return std::visit(Formatter{}, scope); }

Result<> AddResolved(Scope scope, Use use, const LinkFollower& follow, std::vector<Scope>& scopes) {
  const auto* written = std::get_if<PathScope>(&scope);
  if (written == nullptr || !follow) {
    scopes.push_back(std::move(scope));
    return {};
  }
  if (written->prefix) {  // It stands for names, so only its folder is resolved.
    const size_t slash = written->path.rfind('/');
    CF_ASSIGN(const auto folders,
              SpellingsOf(written->path.substr(0, std::max<size_t>(slash, 1)), follow));
    CF_ASSIGN(const PathScope place, MakePathScope(folders.back() + written->path.substr(slash)));
    scopes.emplace_back(PathScope{place.path, true});
    return {};
  }
  CF_ASSIGN(const auto spellings, SpellingsOf(written->path, follow));
  for (size_t i = use == Use::kExclude ? 0 : spellings.size() - 1; i < spellings.size(); ++i) {
    CF_ASSIGN(PathScope place, MakePathScope(spellings[i]));
    scopes.emplace_back(std::move(place));
  }
  return {};
}

std::vector<Scope> WithLoopbackForLocalhost(Scope scope) {
  const auto* host = std::get_if<HostScope>(&scope);
  if (host == nullptr || host->beneath || host->name != kLocalhost) return {std::move(scope)};
  NetScope ipv6{true, {}, 128, host->first_port, host->last_port};
  ipv6.address.back() = 1;
  return {NetScope{false, {127, 0, 0, 1}, 32, host->first_port, host->last_port}, ipv6};
}

Result<Grant> ParseGrant(std::string_view text) {
  const size_t equals = text.find('=');
  CF_ASSIGN(const Class cls, ParseClass(text.substr(0, equals)));
  if (equals == std::string_view::npos) {
    if (!TakesScope(cls)) return Grant{cls, WholeScope{}};
    return Fail(Code::kBadScope, "{0} needs a scope: write {0}=SCOPE", NameOf(cls));
  }
  if (!TakesScope(cls)) return Fail(Code::kBadScope, "{} takes no scope", NameOf(cls));
  CF_ASSIGN(Scope scope, ParseScope(cls, text.substr(equals + 1), Use::kAllow));
  return Grant{cls, std::move(scope)};
}

std::string FormatGrant(const Grant& grant) {
  if (!TakesScope(grant.cls)) return std::string(NameOf(grant.cls));
  return fmt::format("{}={}", NameOf(grant.cls), FormatScope(grant.scope));
}

std::optional<Grant> GrantFor(std::string_view class_name, std::string_view object) {
  const Result<Class> cls = ParseClass(class_name);
  if (!cls) return std::nullopt;
  if (!TakesScope(*cls)) return Grant{*cls, WholeScope{}};
  const std::string bytes = Unescape(object);
  if (bytes.starts_with('/')) return Grant{*cls, PathScope{bytes}};
  if (bytes.starts_with('@')) return Grant{*cls, AbstractScope{false, bytes.substr(1)}};
  if (TraitsOf(*cls).paths) return std::nullopt;
  // Only a scope with no port covers port 0.
  const bool portless = TraitsOf(*cls).networks && bytes.ends_with(":0");
  const Result<Scope> endpoint =
      ParseScope(*cls, bytes.substr(0, bytes.size() - (portless ? 2 : 0)), Use::kAllow);
  return endpoint ? std::optional(Grant{*cls, *endpoint}) : std::nullopt;
}

}  // namespace capfence
