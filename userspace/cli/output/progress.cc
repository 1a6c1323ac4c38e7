#include "cli/output/progress.h"

#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "cli/output/report.h"
#include "cli/output/screen.h"
#include "client/call.h"
#include "protocol/fleet.h"

namespace capfence::cli {
namespace {

constexpr std::chrono::seconds kLong{1};
constexpr std::string_view kClearLine = "\r\x1b[K";

// A background job would draw over the shell's prompt, or be stopped for writing.
bool IsInBackground(int fd) {
  const pid_t foreground = tcgetpgrp(fd);
  return foreground > 0 && foreground != getpgrp();
}

// Empty unless the daemon is in a fleet, and waits for other hosts.
std::string AwaitedHosts() {
  constexpr size_t kNamed = 3;
  const v1::Client client(v1::Options().Timeout(std::chrono::milliseconds(500)));
  const auto fleet = Call(client, protocol::kGetFleet);
  protocol::Strings names = fleet ? fleet->waiting_for : protocol::Strings();
  if (names.empty()) return "";
  const size_t count = names.size();
  names.resize(std::min(count, kNamed));
  return fmt::format(", waiting for {} of {} hosts: {}{}", count, fleet->hosts.size(),
                     Printable(Join(names)), count > kNamed ? ", ..." : "");
}

std::string ProgressLine(std::string_view activity, std::chrono::milliseconds waited,
                         std::string_view hosts, size_t width) {
  std::string line = fmt::format("capfence: {} ({:.1f} s){}", activity,
                                 std::chrono::duration<double>(waited).count(), hosts);
  // A line that wrapped could not be cleared.
  if (width != 0 && line.size() >= width) line.resize(width - 1);
  return line;
}

}  // namespace

v1::Options::Observer ShowProgress(int fd, std::string_view activity) {
  return [fd, activity, shown = false, hosts = std::string(),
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
    const std::string line = done ? "" : ProgressLine(activity, waited, hosts, screen.width);
    std::ignore = WriteAll(fd, "the terminal", fmt::format("{}{}", kClearLine, line));
  };
}

}  // namespace capfence::cli
