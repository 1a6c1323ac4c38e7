// What a launched command gets of the caller's environment, which is where people keep their keys.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/error.h"

namespace capfence::launch {

// Names and values. A later entry overrides an earlier one of the same name.
using Variables = std::vector<std::pair<std::string, std::string>>;

// Removes every variable of this process, except a short list of those that hold no secret.
void ClearEnvironment();
Result<> SetVariables(const Variables& variables);

// For a sandbox that can't write .git/config. There, `git checkout` of a remote's branch would fail
// half way, when it records which branch the new one tracks.
Result<> StopGitTracking();

}  // namespace capfence::launch
