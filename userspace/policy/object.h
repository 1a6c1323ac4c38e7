#pragma once

#include <optional>
#include <string_view>

#include "policy/scope.h"

namespace capfence {

// The grant of exactly the `class` and `object` of an audit record. Nothing if they name no one
// thing that can be granted, as for a memfd or a path that was cut short.
std::optional<Grant> GrantFor(std::string_view class_name, std::string_view object);

}  // namespace capfence
