// What a launched command gets of the caller's environment, which is where people keep their keys.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/parser.h"

namespace capfence::cli {

using Variables = std::vector<std::pair<std::string, std::string>>;

// Those of --env-file and then those of --env. No message quotes a value.
Result<Variables> ReadVariables(const LaunchFlags& flags);
Result<Variables> ParseEnvFile(std::string_view text, std::string_view file_name);

// Leaves this process only the variables that hold no secret.
void ClearEnvironment();
Result<> SetVariables(const Variables& variables);
// `git checkout` of a remote's branch would stop half way, when it can't note that in .git/config.
Result<> StopGitTracking();

}  // namespace capfence::cli
