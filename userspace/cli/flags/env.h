// The values of --env and --env-file. No error message quotes a value, since it may be a secret.
#pragma once

#include <string>
#include <vector>

#include "launch/inheritance.h"

namespace capfence::cli {

// The variables of the files come first, so that those of --env override them. No link is followed
// to a file that is in `exact`.
Result<launch::Variables> ReadVariables(const std::vector<std::string>& env_files,
                                        const std::vector<std::string>& env,
                                        const std::vector<std::string>& exact);

}  // namespace capfence::cli
