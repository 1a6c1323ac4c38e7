// Knows the files in which people keep keys and passwords, so that capfence never suggests a grant
// of one. It goes by names alone, and denies nothing.
#pragma once

#include <string_view>

namespace capfence {

// Whether `path` is such a file, is in a folder of them, or is a folder that has them.
bool HoldsCredentials(std::string_view path);

}  // namespace capfence
