#include "cli/output.h"

#include <unistd.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <cctype>

#include "base/files.h"
#include "base/text.h"
#include "client/client.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

constexpr std::string_view kNothing = "-";

size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string Heading(std::string_view key) {
  std::string heading(key);
  for (char& c : heading) c = static_cast<char>(std::toupper(c));
  return heading;
}

std::string WithoutTokens(std::string_view raw) { return RedactTokens(Printable(raw)); }

struct FactToJson {
  json::value operator()(uint64_t number) const { return number; }
  json::value operator()(const std::string& text) const {
    return json::string(WithoutTokens(text));
  }
  json::value operator()(const std::vector<std::string>& texts) const {
    json::array array;
    for (const std::string& text : texts) array.push_back((*this)(text));
    return array;
  }
};

}  // namespace

void Table::Add(std::vector<std::string> row) {
  for (std::string& cell : row) cell = Printable(cell);
  rows_.push_back(std::move(row));
}

std::string Table::Render() const {
  std::vector<size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += row[i];
      if (i + 1 < row.size()) text.append(widths[i] - Width(row[i]) + 2, ' ');
    }
    text += '\n';
  }
  return text;
}

std::string Join(const std::vector<std::string>& items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items) {
    if (&item != &items.front()) text += separator;
    text += Printable(item);
  }
  return text;
}

std::string Count(uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string Show(const json::value& value) {
  if (value.is_null()) return std::string(kNothing);
  if (value.is_bool()) return value.get_bool() ? "yes" : "no";
  if (value.is_string()) return Printable(value.get_string());
  if (!value.is_array()) return Printable(json::serialize(value));
  std::vector<std::string> items;
  for (const json::value& item : value.get_array()) items.push_back(Show(item));
  return items.empty() ? std::string(kNothing) : Join(items);
}

std::string Show(const json::object& object, std::string_view key) {
  const json::value* value = object.if_contains(key);
  return value != nullptr ? Show(*value) : std::string(kNothing);
}

std::string ShowFields(const json::object& object, std::initializer_list<std::string_view> keys) {
  Table table;
  for (const std::string_view key : keys) {
    std::string value = Show(object, key);
    if (value != kNothing) table.Add({std::string(key), std::move(value)});
  }
  return table.Render();
}

std::string ShowList(const json::object& reply, std::string_view list,
                     std::initializer_list<std::string_view> keys) {
  Table table;
  std::vector<std::string> headings;
  for (const std::string_view key : keys) headings.push_back(Heading(key));
  table.Add(std::move(headings));
  for (const json::object* item : ObjectsAt(reply, list)) {
    std::vector<std::string> row;
    for (const std::string_view key : keys) row.push_back(Show(*item, key));
    table.Add(std::move(row));
  }
  return table.Render();
}

std::string ShowDocument(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t end = text.find_first_of("\n\t\r");
    shown += Printable(text.substr(0, end));
    if (end == std::string_view::npos) break;
    const bool bare_return = text[end] == '\r' && !text.substr(end).starts_with("\r\n");
    shown += bare_return ? Printable("\r") : std::string(1, text[end]);
    text.remove_prefix(end + 1);
  }
  if (!shown.empty() && !shown.ends_with('\n')) shown += '\n';
  return shown;
}

std::string JsonLine(const json::object& object) { return json::serialize(object) + '\n'; }

json::object ErrorObject(const Error& error) {
  const CodeTraits& traits = TraitsOf(error.code);
  json::object object;
  object["code"] = traits.name;
  object["detail"] = WithoutTokens(error.detail);
  object["retryable"] = traits.retryable;
  for (const Fact& fact : error.facts) object[fact.name] = std::visit(FactToJson{}, fact.value);
  return object;
}

std::string ErrorLine(const Error& error) {
  return fmt::format("capfence: {}: {}\n", TraitsOf(error.code).name, WithoutTokens(error.detail));
}

Result<> Print(std::string_view text) { return WriteAll(STDOUT_FILENO, "standard output", text); }

void PrintToStderr(std::string_view text) {
  std::ignore = WriteAll(STDERR_FILENO, "standard error", text);  // There is nowhere left to say.
}

}  // namespace capfence::cli
