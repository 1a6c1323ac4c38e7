// The kernel's side of `scripts/bench peers`, for a guest that counts instructions.
#include <ctime>
#include <thread>

#include "tests/bench/api.h"
#include "tests/bench/benchmarks.h"
#include "tests/bench/peers/footprint.h"
#include "tests/bench/peers/probes.h"
#include "tests/bench/tasks.h"

namespace capfence::test {
namespace {

using namespace std::chrono_literals;

// The daemon ticks ten times a second, and clears up within a few ticks.
constexpr auto kSettling = 500ms;

double CpuTimeOfDaemon(const Daemon& daemon) {
  clockid_t clock = 0;
  timespec time{};
  clock_getcpuclockid(daemon.process().pid(), &clock);
  Checked(clock_gettime(clock, &time), "read the daemon's clock");
  return static_cast<double>(time.tv_sec * 1'000'000'000 + time.tv_nsec);
}

void MeasureRivals(const Load& load) {
  MeasureCalls(load, "nothing", [] {});
  MeasureCalls(load, "seccomp", UnderSeccomp(load));
  MeasureCalls(load, "landlock", UnderLandlock(load));
  MeasureCalls(load, "supervisor", UnderSupervisor());
  MeasurePrograms(load, "landlock", UnderLandlock(load));
  MeasureCalls(load, "apparmor", UnderAppArmor(load));
  // Without --as-pid-1 it does not wait for the process that does most of its work.
  PrintFigure("launch", "bubblewrap",
              CpuTimeOf({"bwrap", "--unshare-all", "--as-pid-1", "--ro-bind", "/usr", "/usr",
                         "--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64",
                         "--dev", "/dev", "--proc", "/proc", "/usr/bin/true"},
                        15));
}

class Scenes {
 public:
  explicit Scenes(const Load& load) : load_(load) {
    api_.Post("/v1/epochs", {{"text", load.policy}, {"apply", true}}).Ok();
  }

  void Alone() {
    PrintVerifierCounts();
    PrintMemory(daemon_, "idle");
    MeasureCalls(load_, "untagged", [] {});
    while (sandboxes_ < 10) Create(load_.grants);
    MeasureCalls(load_, "capfence", Into("s1"));
    MeasurePrograms(load_, "capfence", Into("s1"));
  }

  // The daemon's share counts too.
  void Launching() {
    constexpr int kRuns = 15;
    setenv("CAPFENCE_RUN_DIR", (daemon_.directory() + "/run").c_str(), 1);
    const double before = CpuTimeOfDaemon(daemon_);
    const double own = CpuTimeOf({ProgramPath("capfence"), "run", "--", "/usr/bin/true"}, kRuns);
    std::this_thread::sleep_for(kSettling);
    const double daemons = (CpuTimeOfDaemon(daemon_) - before) / (kRuns + 1);
    PrintFigure("launch", "capfence", own + daemons);
    PrintFigure("launch", "daemon", daemons);
  }

  void Delegated(int most, std::string_view system) {
    const std::string name = Create({});
    for (const std::string& grant : load_.grants) {
      const size_t equals = grant.find('=');
      Json held = api_.Post("/v1/capabilities", {{"sandbox", "s2"},
                                                 {"class", grant.substr(0, equals)},
                                                 {"scopes", List({grant.substr(equals + 1)})}});
      for (int depth = 1; depth <= most; ++depth) {
        held = api_.Post("/v1/tokens/delegate",
                         {{"token", held.Ok().Text("token")}, {"to", depth < most ? "s2" : name}});
      }
    }
    MeasureCalls(load_, system, Into(name));
  }

  void ManyScopes() {
    Strings grants = load_.grants;
    for (int i = 0; grants.size() < 1000; ++i) {
      grants.push_back(fmt::format("fs:read={}/project{}", load_.root, i));
      grants.push_back(fmt::format("net:connect=127.1.{}.{}:443", i / 250, i % 250));
    }
    MeasureCalls(load_, "wide", Into(Create(grants)));
  }

  // From the call to the record in the file, with the daemon's share.
  void Denials() {
    constexpr int kDenials = 2000;
    Tasks tasks(1);
    tasks.Start(0, Into("s1"));
    const BootTime start = BootNow();
    const uint64_t before = daemon_.Get("/v1/status").Number("audit_seq");
    const auto flood = [](Address /*unused*/) -> long {
      const Fd udp(socket(AF_INET, SOCK_DGRAM, 0));
      // Repeats of one denial would be folded.
      for (int port = 1; port <= kDenials; ++port) Connect(udp.get(), Address("127.0.1.1", port));
      return 0;
    };
    tasks.Run(0, flood);
    daemon_.Get("/v1/denials").Ok();
    const uint64_t recorded = daemon_.Get("/v1/status").Number("audit_seq") - before;
    PrintFigure("denial", "capfence",
                static_cast<double>(BootNow() - start) / static_cast<double>(recorded));
  }

  void ManySandboxes(size_t count) {
    Tasks tasks(count);
    for (size_t i = 0; i < count; ++i) {
      if (i >= sandboxes_) Create(load_.grants);
      tasks.Start(i, Into(fmt::format("s{}", i + 1)));
    }
    MeasureCalls(load_, "crowded", Into("s1"));
    PrintMemory(daemon_, "crowded");
  }

 private:
  std::string Create(const Strings& grants) {
    const std::string name = fmt::format("s{}", ++sandboxes_);
    api_.Post("/v1/sandboxes", {{"name", name}, {"grants", List(grants)}}).Ok();
    return name;
  }

  Confine Into(const std::string& name) {
    return [admission = api_.AskToEnter(name)] { Enter(admission); };
  }

  const Load& load_;
  Daemon daemon_;
  Api api_{daemon_};
  size_t sandboxes_ = 0;
};

}  // namespace

void CompareInTheKernel(size_t sandboxes, size_t files) {
  const BootTime quiet = BootTime{15} * 1'000'000'000;  // Work that is left from the boot ends.
  const Load load(files);
  AwaitBootTime(quiet);
  MeasureRivals(load);
  Scenes scenes(load);
  scenes.Alone();
  scenes.Launching();
  scenes.Delegated(1, "shallow");
  scenes.Delegated(64, "deep");
  scenes.ManyScopes();
  scenes.Denials();
  scenes.ManySandboxes(sandboxes);
}

}  // namespace capfence::test
