// Refuses, before parsing, the files that would crash or stall toml++. It recurses once for each
// part of a dotted key, without a limit, and searches a list of all earlier tables for each new
// key.
#pragma once

#include <string_view>

#include "base/error.h"

namespace capfence {

Result<> CheckNesting(std::string_view file, std::string_view text);

// The position just past the TOML string that starts at `start`.
size_t SkipString(std::string_view text, size_t start);

}  // namespace capfence
