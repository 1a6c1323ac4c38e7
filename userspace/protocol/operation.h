// How an operation of the API is declared: a request struct, a reply struct and an Operation. From
// these the daemon reads requests and generates OpenAPI, and the CLI writes requests.
#pragma once

#include <boost/describe/class.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace capfence::protocol {

// In a request, a std::string is required and every other field is optional. In a reply, an empty
// std::optional is written as null, and an empty Omittable is left out.
template <typename T>
struct Omittable : std::optional<T> {
  using std::optional<T>::optional;
};
using Strings = std::vector<std::string>;

template <typename Request, typename Reply>
struct Operation {
  std::string_view method;
  std::string_view path;  // A {field} in it stands for that field of the request.
  std::string_view id;    // OpenAPI's operationId,
  std::string_view summary;
  std::string_view streamed_schema;  // and the schema of each line, if the reply can be a stream.
};

struct PlainText {};  // As a reply: not JSON.

// What OpenAPI says of a field's values, or of each value in a list, besides their type.
struct Values {
  std::string_view one_of;  // Separated by spaces.
  std::string_view pattern;
  std::string_view format;
  std::string_view shared_schema;  // One that api/openapi.cc defines.
  bool is_number = false;          // For a field of the path that the handler parses itself.
  uint64_t least = 0;              // For a list, its length.
  uint64_t most = 0;               // 0 for no bound.
};
inline constexpr Values kClassName{.shared_schema = "Class"};
inline constexpr Values kModeName{.shared_schema = "Mode"};
inline constexpr Values kFenceNumber{.shared_schema = "Fence"};
inline constexpr Values kCapabilityId{.pattern = "^cap_[0-9a-f]{16}$"};
inline constexpr Values kTime{.format = "date-time"};

// The documentation of one field, or with an empty `field` of the struct itself.
struct Note {
  std::string_view field;
  std::string_view text;
  Values values;
};

struct Description {
  std::string_view name;
  std::vector<Note> notes;
};

}  // namespace capfence::protocol

// Follows each struct, and lists its bases, its fields and any Notes.
#define CF_DESCRIBE(Type, bases, fields, ...) \
  BOOST_DESCRIBE_STRUCT(Type, bases, fields)  \
  inline Description DescriptionOf(std::type_identity<Type>) { return {#Type, {__VA_ARGS__}}; }
