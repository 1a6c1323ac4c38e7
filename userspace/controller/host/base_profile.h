#pragma once

#include <vector>

#include "policy/scope.h"

namespace capfence {

// What ordinary programs need in order to start, as this machine has it now: resolved, and without
// what does not exist. docs/guides/files.md lists it.
std::vector<Grant> BaseProfile(bool nested = false);

}  // namespace capfence
