// Path verdicts while things change: racing revokes and renames, restarts and reclamation.
#include <atomic>
#include <thread>

#include "base/text.h"
#include "tests/guest/files/tree.h"
#include "tests/guest/harness/preemption.h"
#include "tests/guest/races/pinned.h"

namespace capfence::test {
namespace {

class Churn : public TreeTest {};
class Exec : public EachGroundTest {};
CF_ON_EACH_GROUND(Exec);

struct Counts {
  std::atomic<bool> stop;
  std::atomic<long> finished;
  std::atomic<long> refused;
  std::atomic<long> rounds;
};

// Fails on any outcome but success and EACCES.
long KeepRunning(const std::string& program, Counts* counts) {
  while (!counts->stop) {
    const bool finished = file::Run(program) == 0;
    if (!finished && errno != EACCES) counts->stop = true;
    if (!finished && errno != EACCES) return -1;
    ++(finished ? counts->finished : counts->refused);
  }
  return 0;
}

TEST_P(Exec, ARevokeThatRacesExecSendsNoSignal) {
  const FullPreemption preemption;
  Plant({"in/program"});
  const Shared<Counts> counts;
  Puppet agent = StartWithBase();
  std::array held = {Grant("fs:read", {"in"}), Grant("fs:exec", {"in"})};
  const auto await_more = [&](const std::atomic<long>& count) {
    const long seen = count;
    Await("another exec", [&] { return count > seen || counts->stop; });
  };
  agent.Begin(KeepRunning, At("in/program"), counts.get());
  for (int round = 0; round < 40; ++round) {
    Held& victim = held.at(round % 4 == 3 ? 1 : 0);  // Mapping the program asks about fs:read.
    await_more(counts->finished);
    capfenced.Revoke(victim);
    await_more(counts->refused);
    victim = Grant(victim.cls, {"in"});
  }
  counts->stop = true;
  EXPECT_EQ(agent.Finish(), 0);
}

// Fails with EBADMSG if the hidden file opens, and otherwise as the allowed one does.
long KeepOpening(int hidden_directory, const std::string& allowed, Counts* counts) {
  for (int tries = 0; tries < 2000 || counts->rounds < 2000; ++tries) {
    const Fd hidden(openat(hidden_directory, "file", O_RDONLY));
    if (hidden) errno = EBADMSG;
    if (errno != EPERM || file::Fetch(allowed) != 0) return -1;
  }
  return 0;
}

// The file is never under "in", but its parent of one moment is there at another. A climb that
// took no notice of renames would join the two.
TEST_F(Churn, ARenameStormChangesNoVerdict) {
  const FullPreemption preemption;
  std::string stem = "out/carrier";
  for (int level = 0; level < 24; ++level) stem += "/d";
  Plant({stem + "/leaf/file", "in/still/file"});
  const Shared<Counts> counts;
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  const int leaf = agent.Must(file::Open, At(stem + "/leaf"), O_PATH);
  const Fd tip = OpenOutside(At(stem), O_PATH);
  const Fd in = OpenOutside(At("in"), O_PATH);
  const Fd out = OpenOutside(At("out"), O_PATH);
  const std::jthread storm([&](const std::stop_token& token) {
    for (; !token.stop_requested(); ++counts->rounds) {
      EXPECT_EQ(renameat(tip.get(), "leaf", out.get(), "leaf"), 0);
      EXPECT_EQ(renameat(out.get(), "carrier", in.get(), "carrier"), 0);
      EXPECT_EQ(renameat(in.get(), "carrier", out.get(), "carrier"), 0);
      EXPECT_EQ(renameat(out.get(), "leaf", tip.get(), "leaf"), 0);
    }
  });
  EXPECT_EQ(agent.Call(KeepOpening, leaf, At("in/still/file"), counts.get()), 0);
}

// In bursts, so that some of a link's questions get an answer and others don't.
TEST_F(Churn, ARenameStormLetsNoLinkExposeAFile) {
  const FullPreemption preemption;
  std::string deep = "out/a";
  for (int level = 0; level < 100; ++level) deep += "/d";
  Plant({deep + "/", "in/secret"});
  Puppet agent = StartBare();
  Grant("fs:write", {"in", "out"});
  Grant("fs:read", {"out"});
  const int folder = agent.Must(file::Open, At(deep), O_PATH);
  const Fd out = OpenOutside(At("out"), O_PATH);
  const std::jthread storm([&](const std::stop_token& token) {
    for (int round = 1; !token.stop_requested(); ++round) {
      EXPECT_EQ(renameat(out.get(), "a", out.get(), "b"), 0);
      EXPECT_EQ(renameat(out.get(), "b", out.get(), "a"), 0);
      if (round % 400 == 0) AwaitBootTime(BootNow() + round % 7 * 1'000'000UL);
    }
  });
  const auto link_into = [](const std::string& file, int into) -> long {
    return linkat(AT_FDCWD, file.c_str(), into, "x", 0);
  };
  for (int i = 0; i < 200; ++i) ASSERT_EQ(agent.Call(link_into, At("in/secret"), folder), -EPERM);
}

TEST_F(Churn, GrantsSurviveARestartAndTheirEntriesAreReclaimed) {
  const std::string odd = "in/" + std::string(40, 'n') + " \xff";
  Plant({odd + "/file", odd + "/.env", odd + "/secret", "in/revoked/file", "in/later/file"});
  const std::string scope = Escape(At(odd));
  Daemon daemon({"--max-scopes", "1024"});
  const size_t baseline = RulesInUse(daemon);
  CreateBare(daemon, "agent");
  CreateBare(daemon, "twin");
  Puppet agent(daemon, "agent");
  daemon.Mint("agent", "fs:read", {scope}, {{"except", List({"**/.env", scope + "/secret"})}});
  daemon.Mint("twin", "fs:read", {scope, scope + "/deeper/still"});
  const Held revoked = daemon.Mint("agent", "fs:read", {At("in/revoked")});
  daemon.Revoke(revoked);
  const auto expect_verdicts = [&] {
    EXPECT_EQ(agent.Try(file::Fetch, At(odd + "/file")), kAllowed);
    EXPECT_EQ(agent.Try(file::Fetch, At(odd + "/.env")), NoRead(odd + "/.env"));
    EXPECT_EQ(agent.Try(file::Fetch, At(odd + "/secret")), NoRead(odd + "/secret"));
    EXPECT_EQ(agent.Try(file::Fetch, At("in/revoked/file")),
              Denied("revoked", revoked, At("in/revoked/file")));
  };
  expect_verdicts();
  const size_t loaded = RulesInUse(daemon);
  EXPECT_GT(loaded, baseline);

  daemon.Stop(SIGKILL);
  EXPECT_EQ(agent.Call(file::Fetch, At(odd + "/file")), 0);
  daemon.Start();
  expect_verdicts();
  EXPECT_EQ(RulesInUse(daemon), loaded);

  // The twin shares the nodes of the agent's scope, which must outlive it.
  daemon.Act("destroy", "twin");
  Await("the twin's entries to go", [&] { return RulesInUse(daemon) < loaded; });
  daemon.Mint("agent", "fs:read", {At("in/later")});
  EXPECT_EQ(agent.Try(file::Fetch, At("in/later/file")), kAllowed);
  expect_verdicts();

  daemon.DestroyAll();
  agent.Wait();
  Await("all entries to go", [&] { return RulesInUse(daemon) == baseline; });
}

}  // namespace
}  // namespace capfence::test
