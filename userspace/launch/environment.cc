#include "launch/environment.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace capfence::launch {
namespace {

// The last three are capfence's own.
constexpr auto kHarmless = std::to_array<std::string_view>(
    {"PATH", "TERM", "COLORTERM", "NO_COLOR", "LANG", "LANGUAGE", "TZ", "HOME", "USER", "LOGNAME",
     "SHELL", "TMPDIR", "TMUX_TMPDIR", "CAPFENCE_RUN_DIR", "CAPFENCE_SOCKET"});

}  // namespace

void ClearEnvironment() {
  char** kept = environ;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view name =
        std::string_view(*entry).substr(0, std::string_view(*entry).find('='));
    if (name.starts_with("LC_") || std::ranges::count(kHarmless, name) > 0) *kept++ = *entry;
  }
  if (kept != nullptr) *kept = nullptr;
}

Result<> SetVariables(const Variables& variables) {
  for (const auto& [name, value] : variables) {
    if (setenv(name.c_str(), value.c_str(), 1) != 0) return FailErrno("set {}", name);
  }
  return {};
}

Result<> StopGitTracking() {
  if (std::getenv("GIT_CONFIG_COUNT") != nullptr) return {};
  return SetVariables({{"GIT_CONFIG_COUNT", "1"},
                       {"GIT_CONFIG_KEY_0", "branch.autoSetupMerge"},
                       {"GIT_CONFIG_VALUE_0", "false"}});
}

}  // namespace capfence::launch
