// The text of paths, of names at any depth, and of abstract sockets.
#include <linux/limits.h>
#include <sys/un.h>

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "policy/scope_text.h"
#include "policy/spelling.h"

namespace capfence {
namespace {

constexpr size_t kLongestAbstractName = sizeof(sockaddr_un::sun_path) - 1;

// Finds the characters at which a shell would see a pattern.
class GlobFinder {
 public:
  explicit GlobFinder(std::string_view text)
      : text_(text), last_bracket_(text.rfind(']')), last_brace_(text.rfind('}')) {}

  bool StartsAt(size_t i) const {
    if (text_[i] == '[') return last_bracket_ != std::string_view::npos && i < last_bracket_;
    if (text_[i] == '{') return last_brace_ != std::string_view::npos && i < last_brace_;
    return text_[i] == '*' || text_[i] == '?';
  }

 private:
  std::string_view text_;
  size_t last_bracket_;
  size_t last_brace_;
};

bool IsControl(char c) { return static_cast<uint8_t>(c) < 0x20 || c == 0x7f; }

std::string Hex(char c) { return fmt::format("\\x{:02x}", static_cast<uint8_t>(c)); }

// The bytes that `text` stands for. A pattern taken literally would match nothing, and a `deny`
// that matches nothing is a hole, so what looks like one is refused. `instead` says what works.
Result<std::string> Literal(std::string_view text, std::string_view instead) {
  const GlobFinder globs(text);
  for (size_t i = 0; i < text.size(); ++i) {
    if (globs.StartsAt(i)) {
      return Fail(Code::kBadScope, "globs are not supported: {} (a literal {} is {})", instead,
                  text[i], Hex(text[i]));
    }
    // Whether a NUL can stand here is for the caller to say.
    if (text[i] != '\0' && IsControl(text[i])) {
      return Fail(Code::kBadScope, "it holds a control character; remove it, or write {}",
                  Hex(text[i]));
    }
  }
  if (TrimStart(text) != text) return Fail(Code::kBadScope, "the name starts with white space");
  return Unescape(text);
}

Result<> CheckComponent(std::string_view name) {
  if (name == "..") return Fail(Code::kBadScope, "a path cannot hold \"..\"");
  if (name.find('\0') != std::string_view::npos)
    return Fail(Code::kBadScope, "a path cannot hold a NUL byte");
  if (name.size() > NAME_MAX) {
    return Fail(Code::kBadScope, "a name in it has {} bytes; the most is {}", name.size(),
                NAME_MAX);
  }
  return {};
}

Result<PathScope> Clean(std::string_view path) {
  if (!path.starts_with('/')) return Fail(Code::kBadScope, "a path must be absolute");
  std::string clean;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name.empty() || name == ".") continue;
    CF_TRY(CheckComponent(name));
    clean.append("/").append(name);
  }
  if (clean.size() >= PATH_MAX) {
    return Fail(Code::kBadScope, "the path has {} bytes; the most is {}", clean.size(),
                PATH_MAX - 1);
  }
  return PathScope{clean.empty() ? "/" : std::move(clean)};
}

Result<PathScope> ParsePath(std::string_view text) {
  CF_ASSIGN(const std::string path,
            Literal(text,
                    "a path covers all beneath it, a grant may end in *, and **/NAME excludes a "
                    "name that may have one *"));
  return Clean(path);
}

// `text` ends with "*".
Result<PathScope> ParsePrefix(std::string_view text) {
  text.remove_suffix(1);
  // Parsed with one more letter, a last name of "." is kept.
  CF_ASSIGN(PathScope scope, ParsePath(std::string(text) + "_"));
  scope.path.pop_back();
  const std::string_view name = std::string_view(scope.path).substr(scope.path.rfind('/') + 1);
  if (name.empty())
    return Fail(Code::kBadScope, "a path covers all beneath it, so leave out the *");
  if (name == "." || name == "..") {
    return Fail(Code::kBadScope, "write more of the name than dots before the *");
  }
  scope.prefix = true;
  return scope;
}

Result<NameScope> ParseName(std::string_view name) {
  while (name.ends_with('/')) name.remove_suffix(1);
  name.remove_prefix(std::min(name.find_first_not_of('/'), name.size()));
  // The star is a letter while the rest is checked, so that "[a*]" is still seen as a glob.
  const size_t star = name.find('*');
  std::string starless(name);
  if (star != std::string_view::npos) starless[star] = '_';
  CF_ASSIGN(std::string bytes, Literal(starless, "**/ takes one name, which may have one *"));
  if (bytes.empty() || bytes == ".") return Fail(Code::kBadScope, "**/ needs a name after it");
  if (bytes.find('/') != std::string_view::npos)
    return Fail(Code::kBadScope, "**/ takes one name, not a path");
  CF_TRY(CheckComponent(bytes));
  if (star == std::string_view::npos) return NameScope{std::move(bytes)};
  if (name == "*") return Fail(Code::kBadScope, "**/* would exclude everything");
  return NameScope{Unescape(name.substr(0, star)) + "/" + Unescape(name.substr(star + 1))};
}

Result<AbstractScope> ParseAbstract(std::string_view name) {
  if (name == "*") return AbstractScope{.any = true};
  CF_ASSIGN(std::string bytes, Literal(name, "@NAME is one socket, and @* is all of them"));
  if (bytes.empty()) return Fail(Code::kBadScope, "@ needs a name after it, or * for all");
  if (bytes.size() > kLongestAbstractName) {
    return Fail(Code::kBadScope, "the name has {} bytes; the most is {}", bytes.size(),
                kLongestAbstractName);
  }
  return AbstractScope{.name = std::move(bytes)};
}

}  // namespace

Result<Scope> ParsePlace(Class cls, std::string_view text, Use use) {
  if (text.starts_with('@')) {
    if (!TraitsOf(cls).abstract_names)
      return Fail(Code::kBadScope, "@NAME is only for unix:connect");
    return ParseAbstract(text.substr(1));
  }
  if (text.starts_with(kAnyDepth)) {
    if (use != Use::kExclude) return Fail(Code::kBadScope, "**/NAME can only deny or except");
    return ParseName(text.substr(kAnyDepth.size()));
  }
  return use == Use::kAllow && text.ends_with('*') ? ParsePrefix(text) : ParsePath(text);
}

std::string FormatName(const NameScope& scope) {
  std::string text = PathScopeText(scope.name);
  if (scope.is_pattern()) text[text.find('/')] = '*';
  return text;
}

Result<> CheckUnexpanded(std::string_view text) {
  for (size_t i = 0; i < text.size(); ++i) {
    const bool starts_name = i == 0 || text[i - 1] == '/';
    const char next = i + 1 < text.size() ? text[i + 1] : '/';
    if ((text[i] == '$' && (std::isalpha(static_cast<uint8_t>(next)) != 0 || next == '_' ||
                            next == '{' || next == '(')) ||
        (text[i] == '~' && starts_name && next == '/')) {
      return Fail(Code::kBadScope,
                  "{} would hide nothing, since nothing expands its {}: write the path in full (a "
                  "literal {} is {})",
                  Quote(text), text[i], text[i], Hex(text[i]));
    }
  }
  return {};
}

std::string PathScopeText(std::string_view path) {
  const std::string escaped = Escape(path);
  const GlobFinder globs(escaped);
  const size_t start = escaped.size() - TrimStart(escaped).size();
  const size_t end = TrimEnd(escaped).size();
  std::string text;
  for (size_t i = 0; i < escaped.size(); ++i) {
    if (i < start || i >= end || globs.StartsAt(i) || IsControl(escaped[i])) {
      text += Hex(escaped[i]);
    } else {
      text += escaped[i];
    }
  }
  return text;
}

Result<PathScope> MakePathScope(std::string_view path) {
  Result<PathScope> scope = Clean(path);
  if (!scope) return Fail(Code::kBadScope, "bad path {}: {}", Quote(path), scope.error().detail);
  return scope;
}

}  // namespace capfence
