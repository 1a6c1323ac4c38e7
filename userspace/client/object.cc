#include <boost/json/serialize.hpp>

#include "client/client.h"
#include "client/internals.h"

namespace capfence {
namespace {

namespace json = boost::json;

struct ValueToJson {
  json::value operator()(bool flag) const { return flag; }
  json::value operator()(uint64_t number) const { return number; }
  json::value operator()(const std::string& text) const { return json::string(text); }
  json::value operator()(const v1::Strings& texts) const {
    return json::array(texts.begin(), texts.end());
  }
};

}  // namespace

json::object JsonOf(const v1::Request& request) {
  json::object object;
  for (const auto& [key, value] : request.fields()) object[key] = std::visit(ValueToJson{}, value);
  return object;
}

namespace v1 {

const json::object& Internals::JsonOf(const Object& object) {
  static const json::object kEmpty;
  return object.fields_ ? *static_cast<const json::object*>(object.fields_.get()) : kEmpty;
}

Object Internals::Wrap(json::object fields) {
  Object object;
  object.fields_ = std::make_shared<const json::object>(std::move(fields));
  return object;
}

bool Object::Has(std::string_view key) const {
  const json::value* value = JsonOf(*this).if_contains(key);
  return value != nullptr && !value->is_null();
}

std::string Object::Text(std::string_view key) const {
  return std::string(StringAt(JsonOf(*this), key));
}

uint64_t Object::Number(std::string_view key) const { return NumberAt(JsonOf(*this), key); }

bool Object::Flag(std::string_view key) const { return FlagAt(JsonOf(*this), key); }

Strings Object::Texts(std::string_view key) const { return StringsAt(JsonOf(*this), key); }

Object Object::Child(std::string_view key) const {
  Object child;
  child.fields_ = {fields_, &ObjectAt(JsonOf(*this), key)};
  return child;
}

std::vector<Object> Object::Children(std::string_view key) const {
  std::vector<Object> children;
  for (const json::object* item : ObjectsAt(JsonOf(*this), key)) {
    children.emplace_back().fields_ = {fields_, item};
  }
  return children;
}

std::string Object::ToJson() const { return json::serialize(JsonOf(*this)); }

std::string Request::ToJson() const { return json::serialize(JsonOf(*this)); }

}  // namespace v1
}  // namespace capfence
