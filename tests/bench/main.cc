// The program behind scripts/bench, which checks the arguments.
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstdio>
#include <filesystem>

#include "tests/bench/benchmarks.h"
#include "tests/guest/harness/cpus.h"

namespace capfence::test {
namespace {

void UseALoopbackOfOurOwn() {
  Checked(unshare(CLONE_NEWNET), "make a network namespace");
  const Fd control(Checked(socket(AF_INET, SOCK_DGRAM, 0), "make a socket"));
  ifreq request{.ifr_ifrn = {"lo"}};
  request.ifr_flags = IFF_UP;
  Checked(ioctl(control.get(), SIOCSIFFLAGS, &request), "bring up loopback");
}

void RequireGuest(std::string_view benchmark) {
  if (getenv("CAPFENCE_GUEST") == nullptr)
    throw std::runtime_error(fmt::format("`{}` needs a guest", benchmark));
}

bool Run(const Strings& words) {
  if (words.size() == 3 && words[0] == "peers") {
    RequireGuest("peers");
    CompareInTheKernel(std::stoul(words[1]), std::stoul(words[2]));
    return true;
  }
  if (words.size() == 2 && words[0] == "holdups") {
    RequireGuest("holdups");
    MeasureHoldups(std::stoul(words[1]));
    return true;
  }
  for (const auto& [name, compare] : {std::pair("broker", &CompareBrokers),
                                      {"taps", &CompareTapFilters},
                                      {"containers", &CompareContainerStarts}}) {
    if (words != Strings{name}) continue;
    RequireGuest(name);
    compare();
    return true;
  }
  if (words.size() == 3 && words[0] == "fleet") {
    UseALoopbackOfOurOwn();
    TimeFleet(std::stoul(words[1]), std::stoul(words[2]));
    return true;
  }
  const bool incident = words.size() == 3 && words[0] == "incident";
  if (!incident && (words.size() != 2 || words[0] != "churn")) {
    throw std::runtime_error(
        "expected `incident SANDBOXES DELEGATIONS`, `churn SANDBOXES`, `fleet HOSTS ROUNDS`, "
        "`holdups SANDBOXES`, `broker`, `taps`, `containers` or "
        "`peers SANDBOXES FILES`");
  }
  const size_t sandboxes = std::stoul(words[1]);
  UseALoopbackOfOurOwn();
  UseSecondCpu(false);
  // Small tables are quick to count, and a long churn fills them many times over.
  std::optional<Daemon> daemon(
      std::in_place,
      incident ? Strings() : Strings{"--max-sandboxes", "1024", "--max-scopes", "16384"});
  UseSecondCpu(true);
  const bool passed = incident ? ReplayIncident(*daemon, sandboxes, std::stoul(words[2]))
                               : Churn(*daemon, sandboxes);
  const std::string directory = daemon->directory();
  UseSecondCpu(false);
  daemon.reset();
  std::filesystem::remove_all(directory);
  std::puts(passed ? "PASS" : "FAIL");
  return passed;
}

}  // namespace
}  // namespace capfence::test

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    return capfence::test::Run({argv + 1, argv + argc}) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench: %s\n", error.what());
    return 1;
  }
}
