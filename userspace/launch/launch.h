// `run`, `exec` and `learn`. This process becomes CMD, with no fork, so the pid, the signals, the
// terminal and the exit status that the caller sees are CMD's own. Only `learn`, and a launch on a
// terminal, stay behind, since they have something to do at the end.
#pragma once

#include "base/error.h"
#include "cli/parser.h"
#include "client/client.h"

namespace capfence::cli {

// As env(1) uses them.
inline constexpr int kLaunchFailed = 125;
inline constexpr int kCannotExecute = 126;
inline constexpr int kCommandNotFound = 127;

struct LaunchFailure {
  Error error;
  int exit_status = kLaunchFailed;
};

// Returns only if it fails. The process may be confined by then.
LaunchFailure Launch(const Client& client, const Arguments& arguments, bool as_json);

// Fills whichever of 0, 1 and 2 is closed, so that nothing we open is taken for a standard stream.
// The fillers cannot be read or written, and CMD does not get them.
void ReserveStandardDescriptors();

}  // namespace capfence::cli
