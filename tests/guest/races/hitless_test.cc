// Rolls under load: what both epochs allow never fails, and what both deny never succeeds.
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <atomic>
#include <future>
#include <thread>

#include "tests/guest/races/fixture.h"

namespace capfence::test {
namespace {

struct Counts {
  void Add(long result) {
    if (result < 0) last_error = errno;
    ++(result < 0 ? failed : passed);
  }

  std::atomic<int> passed;
  std::atomic<int> failed;
  std::atomic<int> last_error;
};

void ExpectNoneFailed(const char* what, const Counts& counts) {
  EXPECT_GT(counts.passed, 0) << what;
  EXPECT_EQ(counts.failed, 0) << what << ": " << strerror(counts.last_error);
}

struct Load {
  std::atomic<bool> stop;
  std::atomic<int> rounds;
  Counts connects, opens, reads, echoes, forks;  // Every epoch allows these,
  Counts forbidden;                              // none these,
  Counts changing;                               // and every other one these.
};

// The sandbox is granted all of it, so only the policy decides.
struct Site {
  Site() {
    for (const std::string& file : {kept_file, changing_file, forbidden_file}) {
      WriteFile(file, kPayload);
    }
  }

  Fields Grants(std::string_view group = "default") const {
    return {{"group", group}, {"grants", List({"net:connect=127.0.0.0/8", "fs:read=" + folder})}};
  }

  // Each differs from the last in both classes, so that their rules are built anew and reclaimed.
  std::string Policy(int number) const {
    const bool wide = number % 2 == 0;
    return fmt::format(R"(
classes."net:connect".allow = ["127.0.0.2", "{}", "127.0.9.9:{}"]
classes."fs:read" = {{allow = ["/"], deny = ["{}", "{}"]}}
classes."fs:exec".allow = ["/"]
)",
                       wide ? "127.0.0.3" : "127.0.0.9", number + 1, forbidden_file,
                       wide ? fmt::format("{}/{}", folder, number) : changing_file);
  }

  const Server listener{SOCK_STREAM, "127.0.0.2"};
  const Server kept{SOCK_DGRAM, "127.0.0.2"};
  const Server changing{SOCK_DGRAM, "127.0.0.3"};
  const Server forbidden{SOCK_DGRAM, "127.0.0.4"};
  const std::string folder = MakeTemporaryDirectory();
  const std::string kept_file = folder + "/kept";
  const std::string changing_file = folder + "/changing";
  const std::string forbidden_file = folder + "/forbidden";
};

long OpenAndClose(const std::string& path) { return Fd(open(path.c_str(), O_RDONLY)) ? 0 : -1; }

long ProbeInChild(Address peer) {
  const pid_t child = fork();
  if (child == 0) _exit(ErrnoOf(Probe(peer)));
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) return -1;
  errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
  return errno == 0 ? 0 : -1;
}

// One byte there and back.
long Echo(int connection) {
  char byte = 0;
  errno = ECONNRESET;
  return Send(connection) == 1 && recv(connection, &byte, 1, 0) == 1 ? 0 : -1;
}

// Echoes on the one established connection, and hangs up on each new one.
void Serve(const std::stop_token& stop, const Server& listener, int established) {
  constexpr int kCheckStopMs = 100;
  std::array<pollfd, 2> fds = {{{listener.fd(), POLLIN}, {established, POLLIN}}};
  while (!stop.stop_requested()) {
    if (poll(fds.data(), fds.size(), kCheckStopMs) <= 0) continue;
    if (fds[0].revents != 0) listener.Accept();
    if (fds[1].revents != 0 && !ReceiveFrom(established).empty()) Send(established);
  }
}

long Work(const Site* site, Load* load, int established) {
  constexpr int kQuickCallsPerRound = 50;
  const Fd file(open(site->kept_file.c_str(), O_RDONLY));
  for (char byte = 0; !load->stop; ++load->rounds) {
    for (int i = 0; i < kQuickCallsPerRound; ++i) {
      load->connects.Add(Probe(site->kept.address()));
      load->opens.Add(OpenAndClose(site->kept_file));
      load->reads.Add(pread(file.get(), &byte, 1, 0));
    }
    load->connects.Add(Fd(static_cast<int>(Dial(SOCK_STREAM, site->listener.address()))).get());
    load->echoes.Add(Echo(established));
    load->forks.Add(ProbeInChild(site->kept.address()));
    load->forbidden.Add(Probe(site->forbidden.address()));
    load->forbidden.Add(OpenAndClose(site->forbidden_file));
    load->changing.Add(Probe(site->changing.address()));
    load->changing.Add(OpenAndClose(site->changing_file));
  }
  return 0;
}

// A task that works in a sandbox until Stop, on a connection that it makes first.
class Workload {
 public:
  Workload(Daemon& daemon, const std::string& sandbox, const Site& site)
      : puppet_(daemon, sandbox) {
    const int near_end = puppet_.Must(Dial, SOCK_STREAM, site.listener.address());
    far_end_ = site.listener.Accept();
    server_ = std::jthread(Serve, std::cref(site.listener), far_end_.get());
    puppet_.Begin(Work, &site, load_.get(), near_end);
  }

  void AwaitAWholeRound() const {
    const int before = load_->rounds;
    Await("a round of calls", [&] { return load_->rounds >= before + 2; });
  }

  // Also checks the calls that no epoch changes.
  const Load& Stop() {
    load_->stop = true;
    puppet_.Finish();
    ExpectNoneFailed("connect", load_->connects);
    ExpectNoneFailed("open", load_->opens);
    ExpectNoneFailed("read", load_->reads);
    ExpectNoneFailed("echo", load_->echoes);
    ExpectNoneFailed("fork", load_->forks);
    EXPECT_GT(load_->forbidden.failed, 0);
    EXPECT_EQ(load_->forbidden.passed, 0);
    return *load_.get();
  }

 private:
  const Shared<Load> load_;
  Puppet puppet_;
  Fd far_end_;
  std::jthread server_;
};

void ApplyExactly(const Daemon& daemon, const std::string& text) {
  daemon.Post("/v1/epochs", {{"text", text}, {"apply", true}, {"force", true}}).Ok();
}

TEST_F(Races, NarrowingThenWideningRevivesNoOldToken) {
  const Server server(SOCK_DGRAM, "127.0.0.3");
  for (const char* name : {"left", "moved"}) capfenced.Create(name, {{"base", false}});
  Puppet left(capfenced, "left");
  Puppet moved(capfenced, "moved");
  const Held old = capfenced.Mint("left", "net:connect", {"127.0.0.0/8"});
  ASSERT_EQ(left.Call(Probe, server.address()), 0);

  for (const std::string& rules : {ConnectOnlyTo("127.0.0.2"), kOpenNetwork}) {
    capfenced.ForcePublish(rules);
    capfenced.Act("rebind", "moved");
    EXPECT_EQ(left.Call(Probe, server.address()), -EACCES);
    EXPECT_EQ(capfenced.Verify(old.token).Code(), "stale_epoch");
    EXPECT_EQ(capfenced.TryDelegate(old.token, "left").Code(), "stale_epoch");
    EXPECT_EQ(capfenced.TryDelegate(old.token, "moved").Code(), "epoch_mismatch");
    EXPECT_EQ(moved.Call(Probe, server.address()), -EPERM);
  }

  // Service comes back with a move, and the old token still does not.
  capfenced.Apply(kOpenNetwork);
  EXPECT_EQ(left.Call(Probe, server.address()), 0);
  EXPECT_EQ(capfenced.Verify(old.token).Code(), "stale_epoch");
  EXPECT_EQ(capfenced.TryDelegate(old.token, "moved").Code(), "epoch_mismatch");
  capfenced.Delegate(Held(capfenced.TryRemint(old.token, "moved")), "moved");
  EXPECT_EQ(moved.Call(Probe, server.address()), 0);
}

TEST_F(Races, ACanarysRollLeavesTheOtherGroupsAlone) {
  constexpr int kRolls = 20;
  const Site site;
  const std::string wide = site.Policy(0);
  const std::string tight = wide + R"(groups.canary.classes."net:connect".allow = ["127.0.0.2"])";
  ApplyExactly(capfenced, wide);
  capfenced.Create("canary", site.Grants("canary"));
  capfenced.Create("other", site.Grants());
  const Held token = capfenced.Mint("other", "net:connect", {"127.0.0.3"});
  Puppet canary(capfenced, "canary");
  Workload other(capfenced, "other", site);

  // In the first half the other group stays behind on its epoch, and in the second it moves too.
  for (int roll = 0; roll < kRolls; ++roll) {
    const bool tighten = roll % 2 == 0;
    if (roll < kRolls / 2) {
      capfenced.Post("/v1/epochs", {{"text", tighten ? tight : wide}, {"force", true}}).Ok();
      capfenced.Post("/v1/actions/rebind", {{"group", "canary"}}).Ok();
    } else {
      ApplyExactly(capfenced, tighten ? tight : wide);
    }
    EXPECT_EQ(canary.Call(Probe, site.changing.address()), tighten ? -EACCES : 0);
    EXPECT_EQ(canary.Call(Probe, site.kept.address()), 0);
    EXPECT_EQ(capfenced.Verify(token.token).Code(), "ok");
    other.AwaitAWholeRound();
  }
  ExpectNoneFailed("what only the canary lost", other.Stop().changing);
}

// Launches programs through the CLI, one after another. Returns how each one ended.
std::vector<Finished> LaunchUntil(const std::stop_token& stop, const Daemon& daemon,
                                  const Site& site) {
  std::vector<Finished> launches;
  do {
    launches.push_back(daemon.Cli({"exec", "agent", "--", "cat", site.kept_file}));
  } while (!stop.stop_requested());
  return launches;
}

TEST_F(Races, AThousandAppliesAreHitless) {
  constexpr int kApplies = 1001;
  constexpr int kAppliesPerPause = 101;  // Odd, so that the pauses fall under both kinds of epoch.
  const Site site;
  ApplyExactly(capfenced, site.Policy(0));
  capfenced.Create("agent", site.Grants());
  Workload agent(capfenced, "agent", site);
  std::packaged_task launch(LaunchUntil);
  auto pending = launch.get_future();
  std::jthread launcher(std::move(launch), std::cref(capfenced), std::cref(site));

  for (int number = 1; number <= kApplies; ++number) {
    ApplyExactly(capfenced, site.Policy(number));
    if (number % kAppliesPerPause == 0) agent.AwaitAWholeRound();
  }
  launcher.request_stop();
  const std::vector<Finished> launches = pending.get();
  const Load& load = agent.Stop();

  fmt::print("{} applies, {} connects, {} opens, {} echoes, {} forks, {} launches, {} forbidden\n",
             kApplies, load.connects.passed.load(), load.opens.passed.load(),
             load.echoes.passed.load(), load.forks.passed.load(), launches.size(),
             load.forbidden.failed.load());
  EXPECT_GT(load.changing.passed, 0);
  EXPECT_GT(load.changing.failed, 0);
  for (const Finished& finished : launches) {
    ASSERT_EQ(finished.status, 0) << finished.err;
    ASSERT_EQ(finished.out, kPayload);
  }
}

}  // namespace
}  // namespace capfence::test
