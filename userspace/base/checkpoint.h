#pragma once

#include <string_view>

namespace capfence {

// Marks a step at which a crash must be safe. It does nothing. The crash tests link a daemon with
// a definition of their own, which dies here.
void Checkpoint(std::string_view step);

}  // namespace capfence
