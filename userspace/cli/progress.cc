#include "cli/progress.h"

#include <unistd.h>

#include "base/files.h"
#include "cli/screen.h"

namespace capfence::cli {
namespace {

constexpr std::chrono::seconds kLong{1};
constexpr std::string_view kClearLine = "\r\x1b[K";

std::string_view Activity(Command command) {
  switch (command) {
    case Command::kPolicyDiff:
      return "comparing the policy";
    case Command::kPolicyPublish:
      return "publishing the policy";
    case Command::kPolicyApply:
      return "applying the policy";
    case Command::kSandboxRebind:
      return "moving sandboxes";
    case Command::kSandboxDestroy:
      return "destroying sandboxes";
    case Command::kCapRevoke:
      return "revoking";
    default:
      return "waiting for the daemon";
  }
}

// A background job would draw over the shell's prompt, or be stopped for writing.
bool IsInBackground(int fd) {
  const pid_t foreground = tcgetpgrp(fd);
  return foreground > 0 && foreground != getpgrp();
}

std::string Line(Command command, std::chrono::milliseconds waited, size_t width) {
  std::string line = fmt::format("capfence: {} ({:.1f} s)", Activity(command),
                                 std::chrono::duration<double>(waited).count());
  // A line that wrapped could not be cleared.
  if (width != 0 && line.size() >= width) line.resize(width - 1);
  return line;
}

}  // namespace

v1::Options::Observer ShowProgress(int fd, Command command) {
  return [fd, command, shown = false](std::chrono::milliseconds waited, bool done) mutable {
    if (done ? !std::exchange(shown, false) : waited < kLong) return;
    const Screen screen = Screen::Of(fd);
    if (!screen.obeys_codes || IsInBackground(fd)) return;
    shown = !done;
    const std::string line = done ? "" : Line(command, waited, screen.width);
    std::ignore = WriteAll(fd, "the terminal", fmt::format("{}{}", kClearLine, line));
  };
}

}  // namespace capfence::cli
