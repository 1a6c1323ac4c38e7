// Files of NAME=VALUE lines. No error message quotes a value, since it may be a secret.
#pragma once

#include <string_view>

#include "launch/inheritance.h"

namespace capfence::launch {

bool IsVariableName(std::string_view name);
Result<Variables> ParseEnvFile(std::string_view text, std::string_view file_name);

}  // namespace capfence::launch
