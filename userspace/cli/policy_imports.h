// Brings into a policy file what it takes from other files, which the daemon never opens.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace capfence::cli {

// `text` is from `path`, or from standard input for "-", and errors call it `name`. Notes about the
// import go to standard error.
Result<std::string> WithImports(std::string_view text, const std::string& path,
                                const std::string& name);

}  // namespace capfence::cli
