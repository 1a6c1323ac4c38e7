#include "cli/output/progress.h"

#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "cli/output/report.h"
#include "cli/output/screen.h"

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

// Empty unless the daemon is in a fleet, and waits for other hosts.
std::string AwaitedHosts() {
  constexpr size_t kNamed = 3;
  const auto fleet = v1::Client(v1::Options().Timeout(std::chrono::milliseconds(500))).GetFleet();
  v1::Strings names = fleet ? fleet->waiting_for() : v1::Strings();
  if (names.empty()) return "";
  const size_t count = names.size();
  names.resize(std::min(count, kNamed));
  return fmt::format(", waiting for {} of {} hosts: {}{}", count, fleet->hosts().size(),
                     Printable(Join(names)), count > kNamed ? ", ..." : "");
}

std::string Line(Command command, std::chrono::milliseconds waited, std::string_view hosts,
                 size_t width) {
  std::string line = fmt::format("capfence: {} ({:.1f} s){}", Activity(command),
                                 std::chrono::duration<double>(waited).count(), hosts);
  // A line that wrapped could not be cleared.
  if (width != 0 && line.size() >= width) line.resize(width - 1);
  return line;
}

}  // namespace

v1::Options::Observer ShowProgress(int fd, Command command) {
  return [fd, command, shown = false, hosts = std::string(),
          next_look = std::chrono::milliseconds(kLong)](std::chrono::milliseconds waited,
                                                        bool done) mutable {
    if (done ? !std::exchange(shown, false) : waited < kLong) return;
    const Screen screen = Screen::Of(fd);
    if (!screen.obeys_codes || IsInBackground(fd)) return;
    shown = !done;
    if (!done && waited >= next_look) {
      hosts = AwaitedHosts();
      next_look = waited + kLong;
    }
    const std::string line = done ? "" : Line(command, waited, hosts, screen.width);
    std::ignore = WriteAll(fd, "the terminal", fmt::format("{}{}", kClearLine, line));
  };
}

}  // namespace capfence::cli
