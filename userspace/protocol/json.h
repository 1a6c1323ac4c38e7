// The structs of the protocol as JSON, and back.
#pragma once

#include <boost/describe/members.hpp>
#include <boost/json/value.hpp>
#include <boost/mp11/algorithm.hpp>
#include <map>

#include "protocol/operation.h"

namespace capfence::protocol {

template <typename T>
concept Described = boost::describe::has_describe_members<T>::value;
template <typename T>
concept Optional = requires(T value) { value.has_value(); };
template <typename T>
concept OmittedIfEmpty = std::is_same_v<T, Omittable<typename T::value_type>>;
template <typename T>
concept List = std::is_same_v<T, std::vector<typename T::value_type>>;
template <typename T>
concept Map = std::is_same_v<T, std::map<std::string, typename T::mapped_type>>;

// A member's name in JSON. The two differ only where C++ has reserved the word.
constexpr std::string_view JsonName(std::string_view member) {
  if (member == "cls") return "class";
  if (member == "for_sandbox") return "for";
  if (member == "errno_name") return "errno";
  return member == "prerequisites" ? "requires" : member;
}

// Calls `visit(name, field)` for each field, those of its bases first.
template <typename Struct, typename Visitor>
void ForEachField(Struct& object, Visitor visit) {
  namespace describe = boost::describe;
  using Members = describe::describe_members<std::remove_const_t<Struct>,
                                             describe::mod_public | describe::mod_inherited>;
  boost::mp11::mp_for_each<Members>(
      [&](auto member) { visit(JsonName(member.name), object.*member.pointer); });
}

template <Described T>
boost::json::object ToJson(const T& object);

template <typename T>
boost::json::value ValueOf(const T& value) {
  if constexpr (Described<T>) {
    return ToJson(value);
  } else if constexpr (Optional<T>) {
    return value ? ValueOf(*value) : boost::json::value();
  } else if constexpr (List<T>) {
    boost::json::array items;
    for (const auto& item : value) items.push_back(ValueOf(item));
    return items;
  } else if constexpr (Map<T>) {
    boost::json::object items;
    for (const auto& [key, item] : value) items[key] = ValueOf(item);
    return items;
  } else {
    return boost::json::value(value);
  }
}

template <Described T>
boost::json::object ToJson(const T& object) {
  boost::json::object json;
  ForEachField(object, [&]<typename Field>(std::string_view name, const Field& field) {
    if constexpr (OmittedIfEmpty<Field>) {
      if (!field) return;
    }
    json[name] = ValueOf(field);
  });
  return json;
}

// For a reply, which may come from another version of the daemon. It ignores fields that it doesn't
// know, and leaves at its default whatever is absent or of another type.
template <typename T>
void ReadInto(T& value, const boost::json::value& json) {
  if constexpr (Described<T>) {
    if (!json.is_object()) return;
    ForEachField(value, [&](std::string_view name, auto& field) {
      if (const auto* found = json.get_object().if_contains(name)) ReadInto(field, *found);
    });
  } else if constexpr (Optional<T>) {
    if (!json.is_null()) ReadInto(value.emplace(), json);
  } else if constexpr (List<T>) {
    if (!json.is_array()) return;
    for (const auto& item : json.get_array()) ReadInto(value.emplace_back(), item);
  } else if constexpr (Map<T>) {
    if (!json.is_object()) return;
    for (const auto& item : json.get_object()) ReadInto(value[item.key()], item.value());
  } else if constexpr (std::is_same_v<T, bool>) {
    if (json.is_bool()) value = json.get_bool();
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    boost::json::error_code ignored;
    value = json.to_number<uint64_t>(ignored);
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (json.is_string()) value = json.get_string();
  } else {
    value = json;
  }
}

template <Described T>
T FromJson(const boost::json::value& json) {
  T object;
  ReadInto(object, json);
  return object;
}

// The name between the braces of an operation's path. Empty if it has none.
std::string_view PathField(std::string_view path);

struct EncodedRequest {
  std::string target;  // The path and the query, percent-encoded.
  std::string body;    // JSON, for a POST.
};
EncodedRequest EncodeFields(std::string_view method, std::string_view path,
                            boost::json::object fields);

// Fields that have their defaults are left out, so that a daemon that is older than one of them
// still takes a request that doesn't use it.
template <typename Request, typename Reply>
EncodedRequest Encode(const Operation<Request, Reply>& operation, const Request& request) {
  boost::json::object fields = ToJson(request);
  const Request defaults;
  ForEachField(defaults, [&]<typename Field>(std::string_view name, const Field& field) {
    if (!std::is_same_v<Field, std::string> && fields[name] == ValueOf(field)) fields.erase(name);
  });
  return EncodeFields(operation.method, operation.path, std::move(fields));
}

}  // namespace capfence::protocol
