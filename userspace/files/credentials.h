// Knows the files in which people keep keys and passwords, so that capfence never suggests a grant
// of one. It goes by names alone, and denies nothing.
#pragma once

#include <string_view>

#include "policy/scope.h"

namespace capfence {

// Whether `path` is such a file, is in a folder of them, or is a folder that has them.
bool HoldsCredentials(std::string_view path);
// The same for a scope, which may end in *.
bool MayReachCredentials(const PathScope& scope);

}  // namespace capfence
