#include "cli/output/report.h"

#include <unistd.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/json/serialize.hpp>

#include "audit/record.h"
#include "base/files.h"
#include "base/problem.h"
#include "base/text.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

constexpr std::string_view kNothing = "-";

std::string WithoutTokens(std::string_view raw) { return RedactTokens(Printable(raw)); }

// A value with no JSON punctuation. "-" stands for null and for an empty list.
std::string Show(const json::value& value) {
  if (value.is_null()) return std::string(kNothing);
  if (value.is_bool()) return value.get_bool() ? "yes" : "no";
  if (value.is_string()) return Printable(value.get_string());
  if (!value.is_array()) return Printable(json::serialize(value));
  std::vector<std::string> items;
  for (const json::value& item : value.get_array()) items.push_back(Show(item));
  return items.empty() ? std::string(kNothing) : Join(items);
}

Cell CellOf(const json::object& object, std::string_view key) {
  const json::value* value = object.if_contains(key);
  const std::string text = value != nullptr ? Show(*value) : std::string(kNothing);
  return {text, ToneOf(key, text)};
}

void RedactStrings(json::value& value) {
  if (value.is_string()) value = WithoutTokens(value.get_string());
  if (value.is_array()) std::ranges::for_each(value.get_array(), RedactStrings);
}

}  // namespace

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

Tone ToneOf(std::string_view key, std::string_view value) {
  if (key == "mode" || key == "holder_mode")
    return value == "enforce" ? Tone::kPlain : Tone::kWarning;
  if (key == "enforcing") return value == "yes" ? Tone::kGood : Tone::kBad;
  if (key == "stale") return value == kNothing ? Tone::kPlain : Tone::kBad;
  if (key != "state" && key != "lease") return Tone::kPlain;
  if (value == "live" || value == "held" || value == "active") return Tone::kGood;
  return value == "revoked" || value == "expired" ? Tone::kFaint : Tone::kBad;
}

std::string ShowFields(const json::object& object, std::initializer_list<std::string_view> keys) {
  Table table(LongWords::kKeep);  // A token or a path can be copied in one piece.
  for (const std::string_view key : keys) {
    const Cell value = CellOf(object, key);
    if (value.text != kNothing) table.AddCells({{std::string(key)}, value});
  }
  return table.Render();
}

std::string ShowList(const json::object& reply, std::string_view list,
                     std::initializer_list<std::string_view> keys) {
  Table table;
  std::vector<std::string> headings;
  for (const std::string_view key : keys)
    headings.push_back(boost::to_upper_copy(std::string(key)));
  table.Add(headings, Tone::kStrong);
  const json::value* items = reply.if_contains(list);
  if (items == nullptr || !items->is_array()) return table.Render();
  for (const json::value& item : items->get_array()) {
    if (!item.is_object()) continue;
    std::vector<Cell> row;
    for (const std::string_view key : keys) row.push_back(CellOf(item.get_object(), key));
    table.AddCells(std::move(row));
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

std::string CommitText(const protocol::Committed& reply) {
  std::string text;
  if (!reply.paused) return text;
  for (const protocol::PausedProcess& process : *reply.paused) {
    text += fmt::format("Paused process {} of {}, which could still write through a mapped file.\n",
                        process.pid, Printable(process.sandbox));
  }
  return text;
}

std::string CommitText(const protocol::FleetCommitted& reply) {
  std::string text = CommitText(static_cast<const protocol::Committed&>(reply));
  if (reply.hosts && !reply.hosts->empty()) {
    text += fmt::format("Committed on {}.\n", Count(reply.hosts->size(), "host", "hosts"));
  }
  if (reply.lapsed && !reply.lapsed->empty()) {
    text += fmt::format("Out of touch, with no lease until it is committed there too: {}.\n",
                        Printable(Join(*reply.lapsed)));
  }
  return text;
}

std::string JsonLine(const json::object& object) { return audit::InertJson(object) + '\n'; }

json::object ErrorObject(const Error& error) {
  const CodeTraits& traits = TraitsOf(error.code);
  json::object object = {
      {"code", traits.name}, {"detail", error.detail}, {"retryable", traits.retryable}};
  AddFacts(object, error.facts);
  for (auto& field : object) RedactStrings(field.value());
  return object;
}

std::string ErrorLine(const Error& error) {
  return fmt::format("capfence: {}: {}\n", TraitsOf(error.code).name, WithoutTokens(error.detail));
}

Result<> Print(std::string_view text) { return WriteAll(STDOUT_FILENO, "standard output", text); }

void PrintToStderr(std::string_view text) {
  std::ignore = WriteAll(STDERR_FILENO, "standard error", text);  // Nowhere is left to report it.
}

void PrintError(const Error& error, bool as_json) {
  if (!as_json || !Print(JsonLine(ErrorObject(error)))) PrintToStderr(ErrorLine(error));
}

}  // namespace capfence::cli
