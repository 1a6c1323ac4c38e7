#include "cli/flags/scopes.h"

#include <pwd.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/inside.h"
#include "base/text.h"
#include "client/call.h"
#include "launch/container_paths.h"
#include "launch/user.h"
#include "policy/scope.h"

namespace capfence::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kNone = std::string_view::npos;

bool Exists(std::string_view path) {
  struct stat ignored;
  return lstat(std::string(path).c_str(), &ignored) == 0;
}

// A bare host name could as well be a file's name, so it needs a port, a wildcard or a final dot.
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

// Several paths in one word, such as "a,b", would be read as one path that does not exist yet, and
// would exclude nothing.
Result<> CheckNotAList(std::string_view typed) {
  constexpr std::string_view kSeparators = ",;: \t\n";
  const bool is_name = typed.starts_with("**/");
  for (size_t at = typed.find_first_of(kSeparators); at != kNone;
       at = typed.find_first_of(kSeparators, at + 1)) {
    if (Exists(typed.substr(0, typed.find('/', at)))) continue;
    const bool starts_another = typed.substr(at + 1, 1).find_first_of("~/.") == 0;
    if (typed[at] == ',' || starts_another || (!is_name && Exists(typed.substr(0, at)))) {
      return Fail(Code::kBadScope, "{} looks like a list: repeat the option for each",
                  Quote(typed));
    }
  }
  return {};
}

// Unless a file has exactly this name, it is checked as a policy's path is, so that the same globs
// are refused. An exclusion that matches nothing leaves access open, and a grant that matches
// nothing does not. So only a grant may contain brackets and braces.
Result<> CheckLiteral(std::string_view typed, Use use) {
  if (Exists(typed)) return {};
  if (use == Use::kExclude) CF_TRY(CheckUnexpanded(typed));
  const size_t glob = typed.find_first_of(use == Use::kExclude ? "*?[{" : "*?");
  // A folder that exists, such as [id], is no pattern.
  const size_t slash = typed.rfind('/');
  const bool only_in_folder = slash != kNone && typed.find_first_of("*?[{", slash) == kNone &&
                              Exists(typed.substr(0, slash));
  if (glob == kNone || only_in_folder ||
      ParseScope(Class::kFsRead, "/" + Printable(typed.substr(glob)), Use::kExclude))
    return use == Use::kExclude ? CheckNotAList(typed) : Result<>();
  return Fail(
      Code::kBadScope,
      "no file is called {}, and globs are not supported: a path covers all beneath it, a grant "
      "may end in *, and **/NAME excludes a name that may have one *",
      Quote(typed));
}

Result<Words> PathTexts(std::string_view written, Use use, const Words& exact) {
  CF_ASSIGN(std::string typed, ExpandTilde(written));
  const bool is_prefix = use == Use::kAllow && typed.ends_with('*') && !Exists(typed);
  if (is_prefix) typed.back() = '_';
  CF_TRY(CheckLiteral(typed, use));
  CF_ASSIGN(const std::string absolute, Absolute(typed));
  CF_ASSIGN(Scope scope, MakePathScope(absolute));
  if (is_prefix) {
    std::string text = FormatScope(scope);
    text.back() = '*';
    CF_ASSIGN(scope, ParseScope(Class::kFsRead, text, use));
  }
  std::vector<Scope> places;
  CF_TRY(AddResolved(scope, use,
                     IsInSandbox() || IsUser() ? ExceptIn(exact, FollowLink) : LinkFollower(),
                     places));
  Words texts;
  for (Scope& place : places) {
    std::string& path = std::get<PathScope>(place).path;
    CF_ASSIGN(path, launch::HostPathOf(path));
    std::string& text = texts.emplace_back(FormatScope(place));
    while (use == Use::kExclude && !CheckUnexpanded(text)) {  // A file really has this name.
      const size_t at = text.find_first_of("$~");
      text.replace(at, 1, fmt::format("\\x{:02x}", text[at]));
    }
  }
  return texts;
}

Result<Words> TextsOf(ClassSet classes, std::string_view typed, Use use, const Words& exact = {}) {
  ClassSet with_addresses;
  ClassSet with_paths;
  for (const ClassTraits& traits : kClassTraits) {
    with_addresses[IndexOf(traits.cls)] = traits.networks;
    with_paths[IndexOf(traits.cls)] = traits.paths;
  }
  const bool abstract = typed.starts_with('@') && classes[IndexOf(Class::kUnixConnect)];
  const bool request =
      classes[IndexOf(Class::kNetHttp)] && typed.find("://") != kNone && !Exists(typed);
  if ((classes & with_paths).none() || typed.empty() || abstract || request ||
      typed.starts_with("**/")) {
    if (typed.starts_with("**/") && typed.find('{') == kNone) CF_TRY(CheckNotAList(typed));
    return Words{Printable(typed)};
  }
  if ((classes & with_addresses).any()) {
    const Result<Scope> address = ParseAddress(typed);
    if (address && (std::holds_alternative<NetScope>(*address) || !Exists(typed)))
      return Words{std::string(typed)};
    // Taken for a path, a mistyped address or a host name would be accepted and exclude nothing.
    const bool is_path = typed.starts_with('/') || typed.starts_with('~') ||
                         typed.starts_with('$') || typed.starts_with("./") ||
                         typed.starts_with("../");
    if (!address && !is_path && !Exists(typed)) {
      return Fail(Code::kBadScope, "{}; for a file that does not exist yet, start with ./",
                  address.error().detail);
    }
  }
  return PathTexts(typed, use, exact);
}

}  // namespace

Result<std::string> ExpandTilde(std::string_view typed) {
  const std::string_view first = typed.substr(0, typed.find('/'));
  if (!first.starts_with('~') || (first.size() > 1 && Exists(first))) return std::string(typed);
  const std::string own = launch::HomeOf(std::nullopt);
  const char* home = own.c_str();
  if (first.size() > 1) {
    const passwd* entry = getpwnam(std::string(first.substr(1)).c_str());
    home = entry != nullptr ? entry->pw_dir : nullptr;
  } else if (const auto caller =
                 IsInSandbox() ? std::nullopt : launch::ChooseUser("").value_or(std::nullopt)) {
    return caller->home + std::string(typed.substr(1));
  }
  if (home != nullptr && *home == '/') return home + std::string(typed.substr(first.size()));
  return Fail(Code::kBadScope, "there is no home folder for {}", Quote(first));
}

Result<std::string> ScopeText(ClassSet classes, std::string_view typed, const Words& exact) {
  CF_ASSIGN(Words texts, TextsOf(classes, typed, Use::kAllow, exact));
  return std::move(texts.back());
}

Result<Words> ScopeTexts(ClassSet classes, const Words& typed, const Words& exact) {
  Words texts;
  for (const std::string& scope : typed) {
    CF_ASSIGN(texts.emplace_back(), ScopeText(classes, scope, exact));
  }
  return texts;
}

Result<Words> ReadOnlyTexts(const Words& typed, const Words& writable, const Words& exact) {
  Words texts;
  for (const std::string& written : typed) {
    CF_ASSIGN(const std::string text, ScopeText(Only(Class::kFsRead), written, exact));
    texts.push_back(text);
    if (std::ranges::none_of(writable,
                             [&](const std::string& tree) { return IsWithin(text, tree); }))
      continue;
    CF_ASSIGN(std::string path, ExpandTilde(written));
    if (path.ends_with('*') && !Exists(path)) path.back() = '_';
    CF_TRY(CheckLiteral(path, Use::kExclude));
  }
  return texts;
}

Result<Words> ExceptionTexts(ClassSet classes, const Words& typed, const Words& trees) {
  Words all;
  for (const std::string& scope : typed) {
    CF_ASSIGN(const Words texts, TextsOf(classes, scope, Use::kExclude));
    std::ranges::copy_if(texts, std::back_inserter(all), [&](const std::string& text) {
      return trees.empty() || &text == &texts.back() ||
             std::ranges::any_of(trees,
                                 [&](const std::string& tree) { return IsWithin(text, tree); });
    });
  }
  return all;
}

bool LooksLikePath(std::string_view typed) {
  return !typed.starts_with("**/") && !typed.starts_with('@') && typed.find("://") == kNone &&
         !ParseAddress(typed);
}

bool NeedsClass(std::string_view typed) {
  return !typed.starts_with('/') && !typed.starts_with("**/") &&
         !ParseScope(Class::kNetBind, typed, Use::kAllow);
}

}  // namespace capfence::cli
