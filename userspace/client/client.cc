#include "client/client.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cstdlib>

#include "client/http.h"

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

Failure ProblemToFailure(const json::object& problem, unsigned status) {
  const std::string_view name = StringAt(problem, "code");
  const std::string detail(StringAt(problem, "detail"));
  if (const auto code = ParseCode(name)) return MakeFailure(*code, detail, FactsOf(problem));
  return Fail(Code::kSystem, "HTTP {} with the unknown code \"{}\": {}", status, name, detail);
}

}  // namespace

Target& Target::Segment(std::string_view bytes) {
  path_ += "/" + PercentEncode(bytes);
  return *this;
}

Target& Target::Query(std::string_view name, std::string_view bytes) {
  if (bytes.empty()) return *this;
  query_ += fmt::format("{}{}={}", query_.empty() ? '?' : '&', name, PercentEncode(bytes));
  return *this;
}

Client::Client(std::string_view run_dir) : socket_path_(fmt::format("{}/admin.sock", run_dir)) {}

Client Client::FromEnvironment() {
  const char* run_dir = std::getenv("CAPFENCE_RUN_DIR");
  return Client(run_dir != nullptr && *run_dir != '\0' ? run_dir : "/run/capfence");
}

Result<json::object> Client::Get(const Target& target) const { return Call("GET", target, ""); }

Result<json::object> Client::Post(const Target& target, const json::object& body) const {
  return Call("POST", target, json::serialize(body));
}

Result<json::object> Client::Delete(const Target& target) const {
  return Call("DELETE", target, "");
}

Result<json::object> Client::Call(std::string_view method, const Target& target,
                                  std::string body) const {
  CF_ASSIGN(const HttpReply reply,
            Exchange(socket_path_, {method, target.text(), std::move(body)}));
  json::error_code error;
  json::value value = json::parse(reply.body, error);
  if (error || !value.is_object()) {
    return Fail(Code::kSystem, "the answer from {} (HTTP {}) is not a JSON object", socket_path_,
                reply.status);
  }
  if (reply.status / 100 != 2) return ProblemToFailure(value.get_object(), reply.status);
  return std::move(value.get_object());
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
