// Stays behind while a child runs the command, and passes for that command to whoever started us.
#pragma once

#include <optional>
#include <vector>

#include "base/error.h"

namespace capfence::cli {

// Forks. In the child it returns nothing. The parent closes `given`, passes on signals and stops,
// and returns the child's wait status, with every signal still blocked.
Result<std::optional<int>> ForkAndWait(const std::vector<int>& given);

// Exits, or dies of the signal, as a wait status says.
[[noreturn]] void EndAs(int status);

}  // namespace capfence::cli
