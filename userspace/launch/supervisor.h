// A parent that waits for the command. To whoever started it, it behaves as the command does: it
// takes the command's signals, stops when it stops, and ends with its status.
#pragma once

#include <optional>
#include <vector>

#include "base/error.h"

namespace capfence::launch {

// Forks, and returns nullopt in the child. The parent closes `to_close`, forwards signals until the
// child ends, and returns the child's wait status with every signal still blocked.
Result<std::optional<int>> ForkAndWait(const std::vector<int>& to_close);

// Exits with the code of a wait status, or dies of its signal.
[[noreturn]] void ExitLike(int status);

}  // namespace capfence::launch
