#include "policy/document.h"

#include <toml++/toml.h>

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "policy/nesting.h"
#include "policy/spelling.h"

namespace capfence {
namespace {

constexpr std::string_view kByteOrderMark = "\ufeff";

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

size_t OffsetOf(const Item& item, std::string_view text) {
  const auto continues = [&](size_t at) { return at < text.size() && (text[at] & 0xc0) == 0x80; };
  size_t at = StartOfLine(text, item.line);
  for (size_t column = 1; column < item.column; ++column) {
    ++at;
    while (continues(at)) ++at;
  }
  return at;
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
