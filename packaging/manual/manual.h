// The parts of the man pages and of the bash completion that follow from the programs.
#pragma once

#include <string>
#include <string_view>

#include "cli/grammar.h"

namespace capfence::cli {

inline bool TakesCommandLine(const Syntax& syntax) {
  return syntax.command == Command::kRun || syntax.command == Command::kExec ||
         syntax.command == Command::kLearn;
}

// In roff: a subsection for each command.
std::string ManCommands(const Syntax& grammar);

// In roff: the options in a program's --help, as they are laid out there.
std::string ManOptions(std::string_view help);

// In bash: the arms of the `case` in capfence.bash.in.
std::string CompletionTable(const Syntax& grammar);

}  // namespace capfence::cli
