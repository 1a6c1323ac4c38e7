#include "launch/env_file.h"

#include <algorithm>

#include "base/text.h"

namespace capfence::launch {
namespace {

constexpr std::string_view kBlanks = " \t";

std::string_view WithoutBlanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

// A quoted value can span lines. `text` starts at the quote, and is left at the end of the value's
// last line.
Result<std::string> TakeQuoted(std::string_view& text) {
  const char quote = text.front();
  std::string value;
  size_t i = 1;
  for (; i < text.size() && text[i] != quote; ++i) {
    const bool escapes = quote == '"' && text[i] == '\\' && i + 1 < text.size() &&
                         std::string_view("\"\\$n").find(text[i + 1]) != std::string_view::npos;
    value += escapes && text[++i] == 'n' ? '\n' : text[i];
  }
  if (i == text.size()) return Fail(Code::kBadRequest, "its quote is never closed");
  const size_t end = std::min(text.find('\n', i), text.size());
  const std::string_view rest = WithoutBlanks(text.substr(i + 1, end - i - 1));
  if (!rest.empty() && !rest.starts_with('#'))
    return Fail(Code::kBadRequest, "there is more after its closing quote");
  text.remove_prefix(end);
  return value;
}

// Leaves `text` at the end of the entry's last line.
Result<> TakeEntry(std::string_view& text, Variables& variables) {
  const std::string_view line = text.substr(0, text.find('\n'));
  const size_t equals = line.find('=');
  std::string_view name = WithoutBlanks(line.substr(0, equals));
  if (WithoutBlanks(line).empty() || name.starts_with('#')) {
    text.remove_prefix(line.size());
    return {};
  }
  if (name.starts_with("export ") || name.starts_with("export\t"))
    name = WithoutBlanks(name.substr(name.find_first_of(kBlanks)));
  // A line with no "=" may be a piece of a key, so it is not taken for a name.
  if (equals == std::string_view::npos || !IsVariableName(name))
    return Fail(Code::kBadRequest, "this is not NAME=VALUE");
  const std::string_view rest = line.substr(equals + 1);
  std::string& value = variables.emplace_back(name, "").second;
  if (const std::string_view start = WithoutBlanks(rest);
      start.starts_with('"') || start.starts_with('\'')) {
    text.remove_prefix(start.data() - text.data());
    CF_ASSIGN(value, TakeQuoted(text));
  } else if (start.starts_with("\u201c") || start.starts_with("\u2018")) {
    return Fail(Code::kBadRequest, "its value starts with a curly quote: use a straight one");
  } else {
    value = WithoutBlanks(rest.substr(0, std::min(rest.find(" #"), rest.find("\t#"))));
    text.remove_prefix(line.size());
  }
  return {};
}

}  // namespace

bool IsVariableName(std::string_view name) {
  const auto fits = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-';
  };
  return !name.empty() && std::ranges::all_of(name, fits);
}

Result<Variables> ParseEnvFile(std::string_view text, std::string_view file_name) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  if (text.find('\0') != std::string_view::npos) {
    return Fail(Code::kBadRequest, "{} holds NUL bytes, as UTF-16 does: save it as UTF-8",
                Printable(file_name));
  }
  std::string lines;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!text.substr(i).starts_with("\r\n")) lines += text[i] == '\r' ? '\n' : text[i];
  }
  Variables variables;
  for (std::string_view rest = lines; !rest.empty();
       rest.remove_prefix(std::min<size_t>(rest.size(), 1))) {
    const char* start = rest.data();
    if (const Result<> taken = TakeEntry(rest, variables); !taken) {
      return Fail(Code::kBadRequest, "{}:{}: {}", Printable(file_name),
                  1 + std::count(lines.c_str(), start, '\n'), taken.error().detail);
    }
  }
  return variables;
}

}  // namespace capfence::launch
