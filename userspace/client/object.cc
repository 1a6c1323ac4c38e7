// v1::Object and v1::Request, on top of Boost.JSON.
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "client/internals.h"

namespace capfence::v1 {
namespace {

namespace json = boost::json;

const json::value& ValueAt(const Object& object, std::string_view key) {
  static const json::value kNull;
  const json::value* value = Internals::JsonOf(object).if_contains(key);
  return value != nullptr ? *value : kNull;
}

const json::array& ArrayAt(const Object& object, std::string_view key) {
  static const json::array kEmpty;
  const json::array* array = ValueAt(object, key).if_array();
  return array != nullptr ? *array : kEmpty;
}

}  // namespace

const json::object& Internals::JsonOf(const Object& object) {
  static const json::object kEmpty;
  return object.fields_ ? *static_cast<const json::object*>(object.fields_.get()) : kEmpty;
}

Object Internals::Wrap(json::object fields) {
  Object object;
  object.fields_ = std::make_shared<const json::object>(std::move(fields));
  return object;
}

bool Object::Has(std::string_view key) const { return !ValueAt(*this, key).is_null(); }

std::string Object::Text(std::string_view key) const {
  const json::string* text = ValueAt(*this, key).if_string();
  return text != nullptr ? std::string(*text) : std::string();
}

uint64_t Object::Number(std::string_view key) const {
  json::error_code ignored;
  return ValueAt(*this, key).to_number<uint64_t>(ignored);
}

bool Object::Flag(std::string_view key) const {
  const bool* flag = ValueAt(*this, key).if_bool();
  return flag != nullptr && *flag;
}

Strings Object::Texts(std::string_view key) const {
  Strings texts;
  for (const json::value& item : ArrayAt(*this, key)) {
    if (item.is_string()) texts.emplace_back(item.get_string());
  }
  return texts;
}

Object Object::Child(std::string_view key) const {
  Object child;
  child.fields_ = {fields_, ValueAt(*this, key).if_object()};
  return child;
}

std::vector<Object> Object::Children(std::string_view key) const {
  std::vector<Object> children;
  for (const json::value& item : ArrayAt(*this, key)) {
    if (item.is_object()) children.emplace_back().fields_ = {fields_, &item.get_object()};
  }
  return children;
}

std::string Object::ToJson() const { return json::serialize(Internals::JsonOf(*this)); }

std::string Request::ToJson() const { return json::serialize(json::value_from(fields_)); }

}  // namespace capfence::v1
