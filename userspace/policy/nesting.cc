// This scan must agree with toml++ on where strings and comments end, but only up to the first
// syntax error: toml++ reads no further.
#include "policy/nesting.h"

#include <algorithm>

#include "policy/document.h"

namespace capfence {
namespace {

// No policy has a key of more than five parts, or brackets more than five deep.
constexpr size_t kDeepest = 16;
constexpr size_t kMostContainers = 65536;

size_t NextToken(std::string_view text, size_t at) {
  if (text[at] == '"' || text[at] == '\'') return SkipString(text, at);
  if (text[at] == '#') return std::min(text.find('\n', at), text.size());
  return at + 1;
}

size_t LineAt(std::string_view text, size_t at) {
  return 1 + std::ranges::count(text.substr(0, at), '\n');
}

}  // namespace

size_t SkipString(std::string_view text, size_t start) {
  const char quote = text[start];
  const std::string_view triple = quote == '"' ? R"(""")" : "'''";
  const bool multi_line = text.substr(start).starts_with(triple);
  const std::string_view delimiter = triple.substr(0, multi_line ? 3 : 1);
  size_t at = start + delimiter.size();
  while (at < text.size() && !text.substr(at).starts_with(delimiter)) {
    at += quote == '"' && text[at] == '\\' ? 2 : 1;
  }
  // A multi-line string can end with quotes of its own, just before the delimiter.
  return std::min(multi_line ? text.find_first_not_of(quote, at) : at + 1, text.size());
}

Result<> CheckNesting(std::string_view file, std::string_view text) {
  size_t brackets = 0;
  size_t dots_in_key = 0;
  size_t containers = 0;
  for (size_t at = 0; at < text.size(); at = NextToken(text, at)) {
    const char c = text[at];
    const bool opens = c == '[' || c == '{';
    if (opens) ++brackets;
    if ((c == ']' || c == '}') && brackets > 0) --brackets;
    if (c == '.') ++dots_in_key;
    if (c == '=' || c == ',' || c == '\n') dots_in_key = 0;
    if (opens || c == '.') ++containers;

    if (brackets > kDeepest || dots_in_key >= kDeepest) {
      return FailAtLine(file, LineAt(text, at), fmt::format("nested more than {} deep", kDeepest));
    }
    if (containers > kMostContainers) {
      return FailAtLine(file, LineAt(text, at),
                        fmt::format("more than {} tables and arrays", kMostContainers),
                        Code::kLimit);
    }
  }
  return {};
}

}  // namespace capfence
