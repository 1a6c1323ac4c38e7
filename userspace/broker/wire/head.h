// The head of an HTTP message of any version, as the broker reads and rewrites it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace capfence::broker {

inline constexpr size_t kMostHeadBytes = size_t{64} << 10;

struct Field {
  std::string name;
  std::string value;
  bool has_secret = false;
  bool operator==(const Field&) const = default;
};
using Fields = std::vector<Field>;

struct Head {
  std::string method;  // Empty for a reply.
  std::string target;
  unsigned status = 0;
  std::string reason;
  unsigned version = 11;
  Fields fields;
  // How the body ends is kept apart from the fields, so that only one answer is ever sent on.
  std::optional<uint64_t> length;
  bool chunked = false;

  // Names are compared without case. Find gives the first.
  const std::string* Find(std::string_view name) const;
  size_t Count(std::string_view name) const;
  // The items of every such field's list, in lower case.
  std::vector<std::string> Tokens(std::string_view name) const;
  bool HasToken(std::string_view name, std::string_view token) const;

  void Remove(std::string_view name);
  void Set(std::string_view name, std::string value);
  // Those that are for one connection alone: RFC 9110's, and any that Connection names.
  void RemoveHopByHop();
};

bool SameName(std::string_view a, std::string_view b);

// A target of the form scheme://authority/path.
struct AbsoluteTarget {
  bool tls = false;
  std::string authority;
  std::string rest;  // The path and the query. It starts with a slash.
};
std::optional<AbsoluteTarget> ParseAbsoluteTarget(std::string_view target);

}  // namespace capfence::broker
