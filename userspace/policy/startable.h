#pragma once

#include <optional>
#include <string>

#include "policy/policy.h"

namespace capfence {

// Why no sandbox of any group could start a command, or nothing if one could. The text is a clause
// to follow "since".
std::optional<std::string> WhyNothingStarts(const Policy& policy);

}  // namespace capfence
