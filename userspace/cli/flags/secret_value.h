// A secret's value, from standard input. No error message quotes it.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace capfence::cli {

// On a terminal it asks for one line, and doesn't show what is typed.
Result<std::string> ReadSecretValue(std::string_view name);

// Drops a byte order mark and the white space around the value, and reads UTF-16 as PowerShell
// saves it.
Result<std::string> CleanSecretValue(std::string_view text);

}  // namespace capfence::cli
