// The text of paths, of names at any depth, and of abstract sockets.
#include <linux/limits.h>
#include <sys/un.h>

#include <algorithm>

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

}  // namespace

Result<PathScope> ParsePath(std::string_view text) {
  CF_ASSIGN(const std::string path,
            Literal(text, "a path covers all beneath it, and **/NAME excludes one exact name"));
  return Clean(path);
}

Result<NameScope> ParseName(std::string_view name) {
  CF_ASSIGN(std::string bytes, Literal(name, "**/ takes one exact name"));
  while (bytes.ends_with('/')) bytes.pop_back();
  bytes.erase(0, bytes.find_first_not_of('/'));
  if (bytes.empty() || bytes == ".") return Fail(Code::kBadScope, "**/ needs a name after it");
  if (bytes.find('/') != std::string_view::npos)
    return Fail(Code::kBadScope, "**/ takes one name, not a path");
  CF_TRY(CheckComponent(bytes));
  return NameScope{std::move(bytes)};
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
