// Reads a command line against a tree of commands.
#pragma once

#include <span>
#include <string>

#include "base/error.h"
#include "cli/command.h"

namespace capfence::cli {

struct Invocation {
  enum class Action : uint8_t { kRun, kPrintHelp, kPrintVersion };

  Action action = Action::kRun;
  const Command* command = nullptr;
  std::string path;  // The command's full name, such as "capfence cap mint".
};

// Finds the command that `words` name and, for kRun, fills its slots. `words` leaves out the
// program's name. Fails with `bad_request`.
Result<Invocation> ParseCommandLine(const Command& root, std::span<const std::string> words);

// These two decide how a failure is reported, so they also work on a line that does not parse.
bool WantsJson(std::span<const std::string> words);
bool IsLaunch(const Command& root, std::span<const std::string> words);

}  // namespace capfence::cli
