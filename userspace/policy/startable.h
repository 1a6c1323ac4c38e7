#pragma once

#include <optional>
#include <string>

#include "policy/policy.h"

namespace capfence {

// What is missing, if no sandbox of any group could start a command. It reads after "since".
std::optional<std::string> WhyNothingStarts(const Policy& policy);

}  // namespace capfence
