// The type of a request or a reply as plain data, from which openapi.cc writes its schema.
#pragma once

#include <boost/describe/bases.hpp>

#include "protocol/json.h"

namespace capfence {

struct Shape {
  std::string_view type;  // JSON Schema's word for it. Empty for any value.
  bool optional = false;
  bool omitted_if_empty = false;
  std::vector<Shape> element;  // One, for a list or a map.

  // For a struct.
  std::string_view name;
  std::vector<Shape> fields;
  std::vector<protocol::Note> notes;

  // For a field of one.
  std::string_view field;
  boost::json::value initial;
};

template <typename T>
void AddNotes(std::vector<protocol::Note>& notes) {
  std::ranges::copy(DescriptionOf(std::type_identity<T>()).notes, std::back_inserter(notes));
  boost::mp11::mp_for_each<boost::describe::describe_bases<T, boost::describe::mod_public>>(
      [&]<typename Base>(Base) { AddNotes<typename Base::type>(notes); });
}

template <typename T>
Shape ShapeOf() {
  if constexpr (protocol::Described<T>) {
    Shape shape{.type = "object", .name = DescriptionOf(std::type_identity<T>()).name};
    AddNotes<T>(shape.notes);
    const T initial;
    protocol::ForEachField(initial, [&]<typename Field>(std::string_view name, const Field& value) {
      shape.fields.push_back(ShapeOf<Field>());
      shape.fields.back().field = name;
      if constexpr (std::is_same_v<Field, bool>) shape.fields.back().initial = value;
    });
    return shape;
  } else if constexpr (protocol::Optional<T>) {
    Shape shape = ShapeOf<typename T::value_type>();
    shape.optional = true;
    shape.omitted_if_empty = protocol::OmittedIfEmpty<T>;
    return shape;
  } else if constexpr (protocol::List<T>) {
    return {.type = "array", .element = {ShapeOf<typename T::value_type>()}};
  } else if constexpr (protocol::Map<T>) {
    return {.type = "object", .element = {ShapeOf<typename T::mapped_type>()}};
  } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, protocol::PlainText>) {
    return {"string"};
  } else {
    return {std::is_same_v<T, bool> ? "boolean" : std::is_same_v<T, uint64_t> ? "integer" : ""};
  }
}

}  // namespace capfence
