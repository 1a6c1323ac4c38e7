// Writes what `learn` has found as a project's capfence.toml.
#pragma once

#include <string>
#include <vector>

#include "policy/profile.h"
#include "policy/scope.h"

namespace capfence::cli {

// `typed` are the options that `learn` was given. Paths in the project or in the home are written
// so that they hold for another user's clone.
std::string ProjectText(ProfileSettings typed, const std::vector<Grant>& grants,
                        const std::string& project, const std::string& home);

}  // namespace capfence::cli
