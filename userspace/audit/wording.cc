#include "audit/wording.h"

#include <algorithm>
#include <boost/json/serialize.hpp>

#include "audit/record.h"
#include "base/text.h"

namespace capfence::audit {
namespace {

namespace json = boost::json;

std::string ItemOf(const json::value& value) {
  return value.is_string() ? Printable(value.get_string()) : Printable(json::serialize(value));
}

// A sandbox chooses some of these values, so none may pass for the start of another field.
std::string Delimited(const std::string& text) {
  if (!text.empty() && text.find_first_of(" \"=") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted += c == '"' ? std::string("\\x22") : std::string(1, c);
  // A backslash there would seem to escape the closing quote.
  return quoted + (quoted.ends_with('\\') ? "x5c\"" : "\"");
}

}  // namespace

std::vector<std::string> ItemsOf(const json::value& value) {
  if (!value.is_array()) return {ItemOf(value)};
  std::vector<std::string> items;
  for (const json::value& item : value.get_array()) items.push_back(ItemOf(item));
  return items;
}

std::string Listed(const json::value& value) {
  std::string list;
  for (const std::string& item : ItemsOf(value)) list += (list.empty() ? "" : ", ") + item;
  return list;
}

std::string Summary(const json::object& record) {
  constexpr std::string_view kNotFields[] = {"seq", "time", "event", "version", "prev", "hash"};
  std::string line = Printable(TextIn(record, "event"));
  for (const auto& field : record) {
    const json::value& value = field.value();
    if (std::ranges::count(kNotFields, std::string_view(field.key())) != 0) continue;
    if (value.is_array() && value.get_array().empty()) continue;
    line += fmt::format(" {}={}", Printable(field.key()), Delimited(Listed(value)));
  }
  return line;
}

std::string TextLine(const json::object& record) {
  return fmt::format("{} {} {}", NumberIn(record, "seq"), Printable(TextIn(record, "time")),
                     Summary(record));
}

}  // namespace capfence::audit
