#include "client/client.h"

#include <algorithm>
#include <boost/json/serialize.hpp>

#include "client/internals.h"

namespace capfence {
namespace {

namespace json = boost::json;

std::string PercentEncode(std::string_view bytes) {
  std::string text;
  for (const char c : bytes) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                       c == '-' || c == '_' || c == '.' || c == '~';
    text += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return text;
}

const json::value& ValueAt(const json::object& object, std::string_view key) {
  static const json::value kNull;
  const json::value* value = object.if_contains(key);
  return value != nullptr ? *value : kNull;
}

const json::array& ArrayAt(const json::object& object, std::string_view key) {
  static const json::array kEmpty;
  const json::array* array = ValueAt(object, key).if_array();
  return array != nullptr ? *array : kEmpty;
}

std::vector<Fact> FactsOf(const json::object& problem) {
  constexpr std::string_view kStandard[] = {"type", "title",  "status",
                                            "code", "detail", "retryable"};
  std::vector<Fact> facts;
  for (const auto& field : problem) {
    const std::string key = field.key();
    if (std::ranges::count(kStandard, key) != 0) continue;
    if (field.value().is_number()) facts.push_back({key, NumberAt(problem, key)});
    if (field.value().is_string()) facts.push_back({key, std::string(StringAt(problem, key))});
    if (field.value().is_array()) facts.push_back({key, StringsAt(problem, key)});
  }
  return facts;
}

}  // namespace

Failure FailureOf(const v1::Error& error) {
  const std::optional<Code> code = ParseCode(error.code());
  if (!code) return Fail(Code::kSystem, "unknown code \"{}\": {}", error.code(), error.detail());
  return MakeFailure(*code, error.detail(), FactsOf(JsonOf(error)));
}

Target& Target::Segment(std::string_view bytes) {
  path_ += "/" + PercentEncode(bytes);
  return *this;
}

Target& Target::Query(std::string_view name, std::string_view bytes) {
  if (bytes.empty()) return *this;
  query_ += fmt::format("{}{}={}", query_.empty() ? '?' : '&', name, PercentEncode(bytes));
  return *this;
}

Client::Client(std::string_view run_dir) : Client(v1::Options().RunDir(std::string(run_dir))) {}

std::optional<VsockAddress> Client::HostOfGuest() {
  return ParseVsock(v1::Internals::SettingsOf(v1::Options()).socket);
}

Result<json::object> Client::Get(const Target& target) const { return Call("GET", target, ""); }

Result<std::string> Client::GetText(const Target& target) const {
  return Unwrap(typed_.Fetch(target.text()));
}

Result<json::object> Client::Post(const Target& target, const json::object& body) const {
  return Call("POST", target, json::serialize(body));
}

Result<json::object> Client::Delete(const Target& target) const {
  return Call("DELETE", target, "");
}

Result<json::object> Client::Call(std::string_view method, const Target& target,
                                  std::string_view body) const {
  CF_ASSIGN(const v1::Object reply, Unwrap(typed_.Send(method, target.text(), body)));
  return JsonOf(reply);
}

std::string_view StringAt(const json::object& object, std::string_view key) {
  const json::string* text = ValueAt(object, key).if_string();
  return text != nullptr ? std::string_view(*text) : std::string_view();
}

uint64_t NumberAt(const json::object& object, std::string_view key) {
  json::error_code ignored;
  return ValueAt(object, key).to_number<uint64_t>(ignored);
}

bool FlagAt(const json::object& object, std::string_view key) {
  const bool* flag = ValueAt(object, key).if_bool();
  return flag != nullptr && *flag;
}

const json::object& ObjectAt(const json::object& object, std::string_view key) {
  static const json::object kEmpty;
  const json::object* inner = ValueAt(object, key).if_object();
  return inner != nullptr ? *inner : kEmpty;
}

std::vector<std::string> StringsAt(const json::object& object, std::string_view key) {
  std::vector<std::string> texts;
  for (const json::value& item : ArrayAt(object, key)) {
    if (item.is_string()) texts.emplace_back(item.get_string());
  }
  return texts;
}

std::vector<const json::object*> ObjectsAt(const json::object& object, std::string_view key) {
  std::vector<const json::object*> objects;
  for (const json::value& item : ArrayAt(object, key)) {
    if (item.is_object()) objects.push_back(&item.get_object());
  }
  return objects;
}

}  // namespace capfence
