#pragma once

#include <optional>
#include <string_view>

#include "policy/scope.h"

namespace capfence {

// The grant that would allow exactly the `class` and `object` of an audit record. Nothing if the
// object can't be granted, such as a memfd or a path that was cut short.
std::optional<Grant> GrantFor(std::string_view class_name, std::string_view object);

}  // namespace capfence
