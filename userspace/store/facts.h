// Facts as one blob. Each item is a letter for its role, its text, and a NUL, which no fact holds.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace capfence {

std::string EncodeFacts(const std::vector<Fact>& facts);
std::vector<Fact> DecodeFacts(std::string_view blob);

}  // namespace capfence
