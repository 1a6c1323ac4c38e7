#include "launch/inheritance.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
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

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Result<> SetVariables(const Variables& variables) {
  for (const auto& [name, value] : variables) {
    if (setenv(name.c_str(), value.c_str(), 1) != 0) return FailErrno("set {}", name);
  }
  return {};
}

Variables::value_type WithJavaOption(const std::string& option) {
  std::string options = Variable("JAVA_TOOL_OPTIONS");
  if (!options.ends_with(option)) options += (options.empty() ? "" : " ") + option;
  return {"JAVA_TOOL_OPTIONS", std::move(options)};
}

Result<> StopGitTracking() {
  if (std::getenv("GIT_CONFIG_COUNT") != nullptr) return {};
  return SetVariables(WithoutGitTracking());
}

Variables WithoutGitTracking() {
  return {{"GIT_CONFIG_COUNT", "1"},
          {"GIT_CONFIG_KEY_0", "branch.autoSetupMerge"},
          {"GIT_CONFIG_VALUE_0", "false"}};
}

void ReserveStandardDescriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/", O_PATH | O_CLOEXEC);  // Takes the lowest free number.
  }
}

// Everything that we open is close-on-exec, and nothing that came through an exec can be.
bool IsInherited(int fd) { return fcntl(fd, F_GETFD) == 0; }

std::vector<int> DescriptorsToKeep(std::set<int> extra) {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (IsInherited(fd)) extra.insert(fd);
  }
  return {extra.begin(), extra.end()};
}

Result<> CloseAllBut(const std::vector<int>& kept) {
  unsigned first = 0;
  for (const unsigned fd : kept) {
    if (first < fd && close_range(first, fd - 1, 0) != 0) return FailErrno("close descriptors");
    first = fd + 1;
  }
  if (close_range(first, UINT_MAX, 0) != 0) return FailErrno("close descriptors");
  return {};
}

}  // namespace capfence::launch
