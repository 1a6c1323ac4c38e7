// A TOML file as a plain tree in the order written, so that only one file includes toml++.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace capfence {

struct Item {
  enum class Kind : uint8_t { kTable, kArray, kString, kInteger, kBoolean, kOther };

  std::string key;  // Empty in an array.
  size_t line = 1;
  size_t column = 1;  // Of the value, in characters.
  Kind kind = Kind::kOther;
  std::string_view kind_name;  // For messages: "a table".
  std::string text;            // A string, an integer in decimal, "true" or "false".
  std::vector<Item> children;

  const Item* Find(std::string_view child_key) const;
};

// "FILE:LINE: cause", with the facts `file` and `line`.
Failure FailAtLine(std::string_view file, size_t line, std::string_view cause,
                   Code code = Code::kBadPolicy);

// The offset and length of a string item, with its quotes, in the text that it was parsed from.
std::pair<size_t, size_t> LocateString(const Item& item, std::string_view text);

// The top-level table.
Result<Item> ParseDocument(std::string_view file, std::string_view text);

}  // namespace capfence
