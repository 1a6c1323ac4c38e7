#include "policy/document.h"

#include <toml++/toml.h>

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "policy/spelling.h"

namespace capfence {
namespace {

constexpr std::string_view kByteOrderMark = "\ufeff";

// No policy has a key of more than five parts, or brackets more than five deep.
constexpr size_t kDeepest = 16;
constexpr size_t kMostContainers = 65536;

std::pair<Item::Kind, std::string_view> KindOf(const toml::node& node) {
  if (node.is_table()) return {Item::Kind::kTable, "a table"};
  if (node.is_array()) return {Item::Kind::kArray, "an array"};
  if (node.is_string()) return {Item::Kind::kString, "a string"};
  if (node.is_integer()) return {Item::Kind::kInteger, "an integer"};
  if (node.is_floating_point()) return {Item::Kind::kOther, "a float"};
  if (node.is_boolean()) return {Item::Kind::kBoolean, "a boolean"};
  return {Item::Kind::kOther, "a date or time"};
}

Item Convert(const toml::node& node, std::string_view key, size_t line) {
  Item item{.key = std::string(key), .line = line, .column = node.source().begin.column};
  std::tie(item.kind, item.kind_name) = KindOf(node);
  if (const auto* string = node.as_string()) item.text = string->get();
  if (const auto* integer = node.as_integer()) item.text = std::to_string(integer->get());
  if (const auto* flag = node.as_boolean()) item.text = flag->get() ? "true" : "false";
  if (const auto* array = node.as_array()) {
    for (const toml::node& element : *array) {
      item.children.push_back(Convert(element, "", element.source().begin.line));
    }
  }
  if (const auto* table = node.as_table()) {
    for (const auto& [name, value] : *table) {
      item.children.push_back(Convert(value, name.str(), name.source().begin.line));
    }
    std::ranges::sort(item.children, {}, [](const Item& i) { return std::tie(i.line, i.key); });
  }
  return item;
}

// toml++ decodes ahead of where it parses, so its own error can name an earlier line.
Result<> CheckEncoding(std::string_view file, std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return FailAtLine(file, 1, "the file is UTF-16; save it as UTF-8");
  }
  for (size_t number = 1; !text.empty(); ++number) {
    std::string line(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    // Without backslashes, Escape changes only NUL and what is not UTF-8.
    std::ranges::replace(line, '\\', '/');
    if (Escape(line) != line) {
      return FailAtLine(file, number, "the line is not UTF-8 text; save the file as UTF-8");
    }
  }
  return {};
}

// The position just past the TOML string that starts at `start`.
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

size_t NextToken(std::string_view text, size_t at) {
  if (text[at] == '"' || text[at] == '\'') return SkipString(text, at);
  if (text[at] == '#') return std::min(text.find('\n', at), text.size());
  return at + 1;
}

size_t LineAt(std::string_view text, size_t at) {
  return 1 + std::ranges::count(text.substr(0, at), '\n');
}

// Refuses, before parsing, the files that would crash or stall toml++. It recurses once for each
// part of a dotted key, without a limit, and searches a list of all earlier tables for each new
// key.
//
// This scan must agree with toml++ on where strings and comments end, but only up to the first
// syntax error: toml++ reads no further.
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

size_t StartOfLine(std::string_view text, size_t line) {
  size_t at = text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  for (; line > 1; --line) at = std::min(text.find('\n', at), text.size() - 1) + 1;
  return at;
}

// What pasting from a chat, a web page or a word processor leaves in a line.
std::string_view PastingHint(std::string_view line) {
  const auto has = [&](std::initializer_list<std::string_view> marks) {
    return std::ranges::any_of(marks, [&](auto mark) { return line.find(mark) != line.npos; });
  };
  if (TrimStart(line).starts_with("```")) return "; remove the Markdown code fence";
  if (has({"\u00a0", "\u200b", "\u202f", "\u3000", kByteOrderMark})) {
    return "; the line has a no-break or invisible space, so retype it";
  }
  if (has({"\u201c", "\u201d", "\u2018", "\u2019"})) return "; use straight quotes, not curly ones";
  return "";
}

std::string Explain(std::string_view description, std::string_view line) {
  const auto says = [&](std::string_view part) {
    return description.find(part) != description.npos;
  };
  std::string_view hint = PastingHint(line.substr(0, line.find_first_of("#\n")));
  if (says("saw ':'")) hint = "; a class name needs quotes, as in [classes.\"fs:read\"]";
  if (says("escape sequence")) hint = "; put a scope that has a backslash in 'single quotes'";
  if (says(R"(after '\r')")) hint = "; save the file with LF or CRLF line ends";
  return fmt::format("bad TOML: {}{}", Printable(description), hint);
}

}  // namespace

const Item* Item::Find(std::string_view child_key) const {
  const auto found = std::ranges::find(children, child_key, &Item::key);
  return found == children.end() ? nullptr : &*found;
}

Failure FailAtLine(std::string_view file, size_t line, std::string_view cause, Code code) {
  return MakeFailure(code, fmt::format("{}:{}: {}", Printable(file), line, cause),
                     {{"file", Escape(file)}, {"line", uint64_t{line}}});
}

std::pair<size_t, size_t> LocateString(const Item& item, std::string_view text) {
  const auto continues = [&](size_t at) { return at < text.size() && (text[at] & 0xc0) == 0x80; };
  size_t at = StartOfLine(text, item.line);
  for (size_t column = 1; column < item.column; ++column) {
    ++at;
    while (continues(at)) ++at;
  }
  return {at, SkipString(text, at) - at};
}

Result<Item> ParseDocument(std::string_view file, std::string_view text) {
  CF_TRY(CheckEncoding(file, text));
  CF_TRY(CheckNesting(file, text));
  try {
    return Convert(toml::parse(text), "", 1);
  } catch (const toml::parse_error& error) {
    const size_t line = std::max<size_t>(error.source().begin.line, 1);
    return FailAtLine(file, line,
                      Explain(error.description(), text.substr(StartOfLine(text, line))));
  }
}

}  // namespace capfence
