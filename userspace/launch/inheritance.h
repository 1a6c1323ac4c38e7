// What a launched command inherits of the caller's environment variables and open files. Either can
// hold the caller's keys.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"

namespace capfence::launch {

// Names and values. A later entry overrides an earlier one of the same name.
using Variables = std::vector<std::pair<std::string, std::string>>;

// Removes every variable of this process, except a short list of those that hold no secret.
void ClearEnvironment();
std::string Variable(const char* name);  // Empty if it is not set.
Result<> SetVariables(const Variables& variables);

// JAVA_TOOL_OPTIONS as this process has it, with `option` at its end.
Variables::value_type WithJavaOption(const std::string& option);

// For a sandbox that can't write .git/config. There, `git checkout` of a remote's branch would fail
// half way, when it records which branch the new one tracks.
Result<> StopGitTracking();
Variables WithoutGitTracking();  // What that sets, unless GIT_CONFIG_COUNT is set already.

// Call this first in main. It fills whichever of 0, 1 and 2 is closed, so that nothing we open is
// taken for a standard stream. The fillers can't be read or written, and no command gets them.
void ReserveStandardDescriptors();

// Whether `fd` came from the process that executed this program.
bool IsInherited(int fd);

// The inherited standard streams and `extra`, in rising order.
std::vector<int> DescriptorsToKeep(std::set<int> extra);

// `kept` is in rising order.
Result<> CloseAllBut(const std::vector<int>& kept);

}  // namespace capfence::launch
