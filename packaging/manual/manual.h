// The parts of the man pages and of the bash completion that follow from the programs.
#pragma once

#include <string>
#include <string_view>

#include "cli/command.h"

namespace capfence::cli {

// In roff: a subsection for each command.
std::string ManCommands(const Command& root);

// In roff: the options in a program's --help, as they are laid out there.
std::string ManOptions(std::string_view help);

// In bash: the branches of the `case` in capfence.bash.in.
std::string CompletionTable(const Command& root);

}  // namespace capfence::cli
