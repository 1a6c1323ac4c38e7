// Facts as one blob. Each item is a letter for its role, its text, and a NUL, which no fact holds.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace capfence {

std::string EncodeFacts(const std::vector<Fact>& facts);
std::vector<Fact> DecodeFacts(std::string_view blob);

// Of the first fact with that name. Zero or empty if there is none, or if it is of another type.
template <typename Value>
Value ValueOf(const std::vector<Fact>& facts, std::string_view name) {
  const auto fact = std::ranges::find(facts, name, &Fact::name);
  const Value* value = fact != facts.end() ? std::get_if<Value>(&fact->value) : nullptr;
  return value != nullptr ? *value : Value();
}

}  // namespace capfence
