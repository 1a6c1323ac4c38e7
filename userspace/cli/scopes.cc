#include "cli/scopes.h"

#include <sys/stat.h>

#include <filesystem>

#include "base/inside.h"
#include "base/text.h"
#include "policy/scope.h"

namespace capfence::cli {
namespace {

namespace fs = std::filesystem;

using Texts = std::vector<std::string>;

constexpr size_t kNone = std::string_view::npos;

bool HasNet(ClassSet classes) {
  return (classes & (Only(Class::kNetConnect) | Only(Class::kNetBind))).any();
}

bool HasPaths(ClassSet classes) {
  return (classes & ~(Only(Class::kNetConnect) | Only(Class::kNetBind) | Only(Class::kNetRaw)))
      .any();
}

bool Exists(std::string_view path) {
  struct stat ignored;
  return lstat(std::string(path).c_str(), &ignored) == 0;
}

// A bare name could as well be a file's, so it needs a port, a wildcard or a last dot.
Result<Scope> ParseAddress(std::string_view typed) {
  CF_ASSIGN(Scope scope, ParseScope(Class::kNetConnect, typed, Use::kAllow));
  if (!std::holds_alternative<HostScope>(scope) || typed.find_first_of(":*") != kNone ||
      typed.ends_with('.'))
    return scope;
  return Fail(Code::kBadScope, "{} could be a host or a file: for a host, end it with a dot",
              Quote(typed));
}

// A scope cannot hold "..", and only the file system knows where one leads after a symlink.
Result<std::string> Absolute(std::string_view typed) {
  std::error_code error;
  fs::path path;
  for (const fs::path& name : fs::absolute(typed, error)) {
    path /= name;
    if (name == "..") path = fs::canonical(path, error);
    if (error) break;
  }
  if (error) return Fail(Code::kBadScope, "cannot resolve {}: {}", Quote(typed), error.message());
  return path.string();
}

Result<Texts> PathTexts(std::string_view typed, Use use) {
  if (typed.find_first_of("*?") != kNone && !Exists(typed)) {
    return Fail(Code::kBadScope,
                "no file is called {}, and globs are not supported: a path covers all beneath it, "
                "and **/NAME excludes one exact name",
                Quote(typed));
  }
  CF_ASSIGN(const std::string absolute, Absolute(typed));
  CF_ASSIGN(const PathScope scope, MakePathScope(absolute));
  std::vector<Scope> places;
  CF_TRY(AddResolved(scope, use, IsInSandbox() ? FollowLink : LinkFollower(), places));
  Texts texts;
  for (const Scope& place : places) texts.push_back(PathScopeText(std::get<PathScope>(place).path));
  return texts;
}

Result<Texts> TextsOf(ClassSet classes, std::string_view typed, Use use) {
  const bool abstract = typed.starts_with('@') && classes[IndexOf(Class::kUnixConnect)];
  if (!HasPaths(classes) || typed.empty() || abstract || typed.starts_with("**/")) {
    return Texts{Printable(typed)};
  }
  if (HasNet(classes)) {
    const Result<Scope> address = ParseAddress(typed);
    if (address && (std::holds_alternative<NetScope>(*address) || !Exists(typed)))
      return Texts{std::string(typed)};
    // Taken for a path, a mistyped address or a host name would be accepted and exclude nothing.
    const bool is_path =
        typed.starts_with('/') || typed.starts_with("./") || typed.starts_with("../");
    if (!address && !is_path && !Exists(typed)) {
      return Fail(Code::kBadScope, "{}; for a file that does not exist yet, start with ./",
                  address.error().detail);
    }
  }
  return PathTexts(typed, use);
}

Result<Texts> TextsOfAll(ClassSet classes, const Texts& typed, Use use) {
  Texts all;
  for (const std::string& scope : typed) {
    CF_ASSIGN(const Texts texts, TextsOf(classes, scope, use));
    all.insert(all.end(), texts.begin(), texts.end());
  }
  return all;
}

Result<> AddGrant(Class cls, std::string_view typed, GrantTexts& texts) {
  CF_ASSIGN(const std::string scope, ScopeText(Only(cls), typed));
  texts.grants.push_back(fmt::format("{}={}", NameOf(cls), scope));
  texts.classes |= Only(cls);
  return {};
}

}  // namespace

Result<std::string> ScopeText(ClassSet classes, std::string_view typed) {
  CF_ASSIGN(Texts texts, TextsOf(classes, typed, Use::kAllow));
  return std::move(texts.back());
}

Result<Texts> ScopeTexts(ClassSet classes, const Texts& typed) {
  return TextsOfAll(classes, typed, Use::kAllow);
}

Result<Texts> ExceptionTexts(ClassSet classes, const Texts& typed) {
  return TextsOfAll(classes, typed, Use::kExclude);
}

bool NeedsClass(std::string_view typed) {
  return !typed.starts_with('/') && !typed.starts_with("**/") &&
         !ParseScope(Class::kNetBind, typed, Use::kAllow);
}

Result<GrantTexts> ExpandGrants(const GrantsFlags& flags) {
  GrantTexts texts{.classes = flags.profiles.empty() ? ClassSet() : AnyClass()};
  for (const std::string_view grant : flags.grants) {
    const size_t equals = grant.find('=');
    CF_ASSIGN(const Class cls, ParseClass(grant.substr(0, equals)));
    if (equals == kNone) {
      texts.grants.emplace_back(NameOf(cls));
    } else {
      CF_TRY(AddGrant(cls, grant.substr(equals + 1), texts));
    }
  }
  for (const std::string& scope : flags.connect) CF_TRY(AddGrant(Class::kNetConnect, scope, texts));
  return texts;
}

}  // namespace capfence::cli
