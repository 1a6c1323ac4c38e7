// Each of these prepares one command of the runtime, and gives the words to execute.
#pragma once

#include "runtime/command_line.h"

namespace capfence::runtime {

// For `create`, `run` and `exec`, this process is in the container's sandbox when it returns.
Result<Words> PrepareCommand(CommandLine line);

// The runtime runs these as hooks: once the container has its namespaces, and once it is deleted.
Result<> OnCreate(std::string_view text);
Result<> OnDelete(std::string_view record);

}  // namespace capfence::runtime
