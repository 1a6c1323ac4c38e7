#include "api/fields.h"

#include <boost/json/parse.hpp>

#include "base/encoding.h"
#include "base/text.h"
#include "graph/model.h"

namespace capfence {

namespace json = boost::json;

Result<Fields> Fields::FromBody(std::string_view body) {
  if (body.empty()) return Fields({}, false);
  json::error_code error;
  json::value value = json::parse(body, error);
  if (error) return Fail(Code::kBadRequest, "the body is not JSON: {}", error.message());
  if (!value.is_object()) return Fail(Code::kBadRequest, "the body must be a JSON object");
  return Fields(std::move(value.get_object()), false);
}

Result<Fields> Fields::FromQuery(std::string_view query) {
  json::object object;
  while (!query.empty()) {
    const std::string_view pair = query.substr(0, query.find('&'));
    query.remove_prefix(std::min(pair.size() + 1, query.size()));
    const size_t equals = std::min(pair.find('='), pair.size());
    CF_ASSIGN(const std::string name, DecodePercents(pair.substr(0, equals)));
    CF_ASSIGN(const std::string value,
              DecodePercents(pair.substr(std::min(equals + 1, pair.size()))));
    if (!object.emplace(name, value).second) {
      return Fail(Code::kBadRequest, "the query has {} twice", Quote(name));
    }
  }
  return Fields(std::move(object), true);
}

const json::value* Fields::Find(std::string_view name) {
  known_.insert(name);
  const json::value* value = object_.if_contains(name);
  return value == nullptr || value->is_null() ? nullptr : value;
}

void Fields::Complain(std::string_view name, std::string_view problem) {
  if (!error_) error_ = Error{Code::kBadRequest, fmt::format("\"{}\" {}", name, problem)};
}

void Fields::Read(std::string_view name, std::string& field) {
  std::optional<std::string> text;
  if (name == in_path_.first) text = in_path_.second;
  if (!text) Read(name, text);
  if (!text) Complain(name, "is missing");
  field = std::move(text).value_or("");
}

void Fields::Read(std::string_view name, std::optional<std::string>& field) {
  const json::value* value = Find(name);
  if (value == nullptr) return;
  if (!value->is_string()) return Complain(name, "must be a string");
  field.emplace(value->get_string());
}

void Fields::Read(std::string_view name, protocol::Strings& field) {
  std::optional<protocol::Strings> texts;
  Read(name, texts);
  if (texts) field = std::move(*texts);
}

void Fields::Read(std::string_view name, std::optional<protocol::Strings>& field) {
  const json::value* value = Find(name);
  if (value == nullptr) return;
  if (!value->is_array() || !std::ranges::all_of(value->get_array(), &json::value::is_string)) {
    return Complain(name, "must be a list of strings");
  }
  if (value->get_array().size() > longest_list_) {
    error_ = Error{Code::kLimit, fmt::format("\"{}\" has at most {} entries", name, longest_list_)};
    return;
  }
  protocol::ReadInto(field, *value);
}

void Fields::Read(std::string_view name, uint64_t& field) {
  std::optional<uint64_t> given;
  Read(name, given);
  if (!given) Complain(name, "is missing");
  field = given.value_or(0);
}

void Fields::Read(std::string_view name, std::optional<uint64_t>& field) {
  const json::value* value = Find(name);
  if (value == nullptr) return;
  if (from_query_) field = ParseUnsigned(value->get_string());
  if (value->is_uint64() || (value->is_int64() && value->get_int64() >= 0))
    field = value->to_number<uint64_t>();
  if (!field)
    Complain(name,
             from_query_ ? "must be a whole number" : "must be a whole number, and not negative");
}

void Fields::Read(std::string_view name, bool& field) {
  const json::value* value = Find(name);
  if (value == nullptr) return;
  const bool is_word = from_query_ && (*value == "true" || *value == "false");
  if (!is_word && !value->is_bool()) return Complain(name, "must be true or false");
  field = is_word ? *value == "true" : value->get_bool();
}

// An unknown field comes first: it is usually a misspelling of the one that is missing.
Result<> Fields::Finish() const {
  for (const auto& field : object_) {
    if (known_.contains(field.key())) continue;
    return Fail(Code::kBadRequest, "{} is not a field of this request, which takes {}",
                Quote(field.key()),
                known_.empty() ? "none"
                               : ListNames(std::vector<std::string>(known_.begin(), known_.end())));
  }
  if (error_) return Failure(*error_);
  return {};
}

}  // namespace capfence
