#pragma once

#include <string>
#include <string_view>

#include "cli/command.h"

namespace capfence::cli {

// What --help prints. `path` is the command's full name, such as "capfence cap mint".
std::string HelpText(const Command& command, std::string_view path);

}  // namespace capfence::cli
