// The profiles that every epoch has, unless its policy defines the same name.
#pragma once

#include <optional>

#include "policy/scope.h"

namespace capfence {

std::optional<std::vector<Grant>> VmmProfile(std::string_view name);

}  // namespace capfence
