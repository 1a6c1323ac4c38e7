#pragma once

#include <optional>
#include <string_view>

#include "launch/user.h"

namespace capfence::cli {

// The user that --user names. If `requested` is empty, it is the caller of sudo, if there is one.
Result<std::optional<launch::User>> ChooseUser(std::string_view requested);

}  // namespace capfence::cli
