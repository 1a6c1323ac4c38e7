#include "api/fields.h"

#include <boost/json/parse.hpp>

#include "base/encoding.h"
#include "base/text.h"
#include "graph/model.h"

namespace capfence {

namespace json = boost::json;

Result<Fields> Fields::FromBody(std::string_view body) {
  if (body.empty()) return Fields({});
  json::error_code error;
  json::value value = json::parse(body, error);
  if (error) return Fail(Code::kBadRequest, "the body is not JSON: {}", error.message());
  if (!value.is_object()) return Fail(Code::kBadRequest, "the body must be a JSON object");
  return Fields(std::move(value.get_object()));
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
  return Fields(std::move(object));
}

const json::value* Fields::Find(const char* name) {
  asked_.emplace(name);
  const json::value* value = object_.if_contains(name);
  return value == nullptr || value->is_null() ? nullptr : value;
}

void Fields::Complain(const char* name, std::string_view problem) {
  if (!error_) error_ = Error{Code::kBadRequest, fmt::format("\"{}\" {}", name, problem)};
}

std::string Fields::Required(const char* name) {
  const std::optional<std::string> text = Text(name);
  if (!text) Complain(name, "is missing");
  return text.value_or("");
}

std::optional<std::string> Fields::Text(const char* name) {
  const json::value* value = Find(name);
  if (value != nullptr && value->is_string()) return std::string(value->get_string());
  if (value != nullptr) Complain(name, "must be a string");
  return std::nullopt;
}

std::vector<std::string> Fields::Texts(const char* name) {
  std::vector<std::string> texts;
  const json::value* value = Find(name);
  if (value == nullptr) return texts;
  if (!value->is_array() || !std::ranges::all_of(value->get_array(), &json::value::is_string)) {
    Complain(name, "must be a list of strings");
    return texts;
  }
  if (value->get_array().size() > longest_list_) {
    error_ = Error{Code::kLimit, fmt::format("\"{}\" has at most {} entries", name, longest_list_)};
    return texts;
  }
  for (const json::value& text : value->get_array()) texts.emplace_back(text.get_string());
  return texts;
}

std::optional<uint64_t> Fields::Number(const char* name) {
  const json::value* value = Find(name);
  if (value == nullptr) return std::nullopt;
  if (value->is_uint64()) return value->get_uint64();
  if (value->is_int64() && value->get_int64() >= 0) return value->get_int64();
  Complain(name, "must be a whole number, and not negative");
  return std::nullopt;
}

bool Fields::Flag(const char* name, bool otherwise) {
  const json::value* value = Find(name);
  if (value != nullptr && value->is_bool()) return value->get_bool();
  if (value != nullptr) Complain(name, "must be true or false");
  return otherwise;
}

// An unknown field comes first: it is usually a misspelling of the one that is missing.
Result<> Fields::Finish() const {
  for (const auto& field : object_) {
    if (asked_.contains(field.key())) continue;
    return Fail(Code::kBadRequest, "{} is not a field of this request, which takes {}",
                Quote(field.key()),
                asked_.empty() ? "none" : ListNames({asked_.begin(), asked_.end()}));
  }
  if (error_) return Failure(*error_);
  return {};
}

}  // namespace capfence
