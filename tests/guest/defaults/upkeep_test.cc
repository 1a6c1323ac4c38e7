// A daemon whose files are removed, replaced or frozen, and whose tables are small.
#include <linux/fs.h>
#include <sys/ioctl.h>

#include <filesystem>

#include "base/files.h"
#include "tests/guest/agents/agent.h"
#include "tests/guest/audit/records.h"
#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

namespace fs = std::filesystem;

const Address kPeer("127.0.0.1", 9);

void AwaitFile(const std::string& path) {
  Await(path, [&] { return fs::exists(path); });
}

// Starts take long under emulation, so each case here goes through several troubles.
TEST(Upkeep, WhatIsRemovedIsMadeAgainAndAnOlderStoreRevivesNothing) {
  Daemon daemon;
  const std::string store = daemon.directory() + "/state/state.db";
  const std::string older = daemon.directory() + "/older.db";
  const Held signed_by_first = daemon.Mint(daemon.Create("early").Text("name"), "net:raw");
  for (const char* suffix : {"", "-wal"}) fs::copy(store + suffix, older + suffix);
  const uint64_t narrow = daemon.Apply(ConnectOnlyTo("127.0.0.1"));
  daemon.Post("/v1/keys", {}).Ok();
  daemon.Request("DELETE", "/v1/keys/1").body.Ok();

  fs::remove_all(daemon.pin_dir());
  fs::remove_all(daemon.directory() + "/state");
  daemon.Create("agent", {{"grants", List({"fs:read=/"})}});
  {
    Agent agent(daemon, "agent");
    for (const char* folder : {"/log", "/run"}) fs::remove_all(daemon.directory() + folder);
    Await("the sockets", [&] {
      return ConnectPath(Fd(socket(AF_UNIX, SOCK_STREAM, 0)).get(), daemon.SocketPath()) == 0;
    });
    EXPECT_EQ(agent.Ask("GET", "/v1/status").Text("sandbox"), "agent");
    for (const char* suffix : {"", "-wal", "-shm"}) fs::remove(store + suffix);
    const Held held = daemon.Mint("agent", "net:connect", {"127.0.0.1"});
    AwaitFile(daemon.directory() + "/log/audit.jsonl");
    for (const char* file : {"/log/audit.jsonl", "/state/state.db"}) {
      EXPECT_EQ(agent.Call(file::Touch, daemon.directory() + file, O_RDONLY), -EPERM) << file;
    }
    const std::string state = daemon.State();
    daemon.Stop(SIGKILL);
    EXPECT_EQ(agent.Call(Probe, Address("127.0.0.2", 9)), -EPERM) << "the pins were not made again";
    daemon.Start();
    EXPECT_EQ(daemon.State(), state);
    EXPECT_EQ(agent.Call(Probe, kPeer), 0);
  }

  const uint64_t fence = daemon.Fence();
  const std::string policy = daemon.Get("/v1/epochs/latest").Text("text");
  daemon.Stop();
  OutputOf(Concat(daemon.Command(), {"--unload", "--force"}));
  fs::remove_all(daemon.directory() + "/state");
  fs::create_directory(daemon.directory() + "/state");
  for (const char* suffix : {"", "-wal"}) fs::copy(older + suffix, store + suffix);
  daemon.Start();
  EXPECT_GT(daemon.Fence(), fence);
  EXPECT_EQ(daemon.Get("/v1/epochs/latest").Text("text"), policy);
  EXPECT_EQ(daemon.Verify(signed_by_first.token).Code(), "forged");
  EXPECT_EQ(daemon.Get("/v1/keys").Dump(), R"({"keys":[{"key":3,"signs":true}]})");
  EXPECT_EQ(
      daemon.TryCreate("wide", {{"epoch", 1}, {"grants", List({"net:connect=10.0.0.1"})}}).Code(),
      "stale_epoch");
  EXPECT_EQ(daemon.Apply(kOpenNetwork), narrow + 1);
  std::vector<Json> restored = ParseLines(ContentOf(daemon.directory() + "/log/audit.jsonl"));
  std::erase_if(restored, [](const Json& record) { return record["event"] != "store_restored"; });
  ASSERT_FALSE(restored.empty());
  EXPECT_EQ(SchemaErrors(restored), "");
}

void ExpectARevokeToPassAFrozenDisk(Daemon& daemon) {
  Puppet giver(daemon, daemon.Create("giver").Text("name"));
  Puppet taker(daemon, daemon.Create("taker").Text("name"));
  const Held held = daemon.Mint("giver", "net:connect", {"127.0.0.1"});
  const uint64_t fence = daemon.Fence();
  const Fd disk = OpenOutside(daemon.directory() + "/state", O_RDONLY);
  const Fd stuck = ConnectToPath(daemon.SocketPath());
  Checked(ioctl(disk.get(), FIFREEZE, 0), "freeze the disk");
  Checked(WriteAll(
      stuck.get(), "",
      RequestText("POST", "/v1/tokens/delegate",
                  boost::json::serialize(Fields{{"token", held.token}, {"to", "taker"}}))));
  Await("the main thread to wait", [&] {
    return ContentOf(fmt::format("/proc/{0}/task/{0}/stat", daemon.process().pid())).find(") D") !=
           std::string::npos;
  });
  EXPECT_EQ(daemon.Revoke(held).Number("fence"), fence + 1);
  EXPECT_EQ(giver.Call(Probe, kPeer), -EACCES);
  Checked(ioctl(disk.get(), FITHAW, 0), "thaw the disk");

  // The delegation was planned first, and must not bring a part of the capability back.
  EXPECT_EQ(ReadReply(stuck).body.Code(), "revoked");
  const Json late = daemon.TakeRecords("delegate").back();
  EXPECT_EQ(late.Number("fence"), fence + 2);
  EXPECT_EQ(late.Number("overtaken_by"), 1);
  EXPECT_EQ(taker.Call(Probe, kPeer), -EACCES);
  EXPECT_EQ(daemon.Get("/v1/capabilities/" + late.Text("capability")).Text("state"), "revoked");
}

void ExpectAShareOfTasks(Daemon& daemon) {
  Puppet hog(daemon, daemon.Create("hog").Text("name"));
  Puppet neighbour(daemon, daemon.Create("neighbour").Text("name"));
  const int forked = hog.Must([] {
    int count = 0;
    while (LeaveASleeper() > 0) ++count;
    return count;
  });
  EXPECT_GE(forked, 24);
  EXPECT_LE(forked, 32);
  EXPECT_GT(neighbour.Call(LeaveASleeper), 0);
  EXPECT_EQ(daemon.Cli(RunOf({}, {"sh", "-c", "true | true"})).status, 0);

  const Strings counts = Lines(Account(daemon, "alice").Transcript(R"sh(for name in one two; do
    capfence sandbox create $name >/dev/null; capfence exec $name -- perl -e '$n = 0;
      while (defined($pid = fork)) { $pid or close STDOUT, close STDERR, sleep; $n++ } print "$n\n"'; done)sh"));
  ASSERT_EQ(counts.size(), 2);
  EXPECT_GE(std::stoi(counts[0]), 10);
  EXPECT_EQ(counts[1], "0");
}

void ExpectANarrowingToFitAFullTable(Daemon& daemon) {
  const auto deep = [](const std::string& top, size_t number, size_t depth) {
    std::string path = fmt::format("/{}{}", top, number);
    while (depth-- > 0) path += "/d";
    return path;
  };
  Puppet agent(daemon,
               daemon.Create("full", {{"grants", List({"net:connect=127.0.0.1"})}}).Text("name"));
  size_t count = 0;
  for (size_t depth = 1024; depth > 0; depth /= 2) {
    while (daemon.TryMint("full", "fs:read", {deep("grant", ++count, depth)}).Code() == "ok") {
    }
  }
  ASSERT_THAT(daemon.TryMint("full", "fs:read", {deep("grant", 0, 4)}).Text("detail"),
              HasSubstr("cf_rules is full"));
  const std::string narrow =
      fmt::format("[groups.default.classes.\"fs:read\"]\nallow = [\"/\"]\ndeny = {}\n",
                  TomlList({deep("deny", 1, 1000), deep("deny", 2, 1000)}));
  EXPECT_EQ(daemon.TryApply(narrow).Code(), "ok");
  EXPECT_EQ(agent.Call(Probe, kPeer), -EACCES);
}

TEST(Upkeep, NeitherAFrozenDiskNorAFullTableHoldsUpTakingAccessAway) {
  Daemon daemon({"--max-tasks=64", "--max-scopes=1024", "--max-policy-rules=32"},
                Daemon::Initially::kStopped);
  const std::string state = daemon.directory() + "/state";
  OutputOf(
      {"sh", "-c",
       R"(mkdir "$1"; truncate -s 64M "$1.img"; mkfs.ext4 -q "$1.img"; mount -o loop "$1.img" "$1")",
       "-", state});
  daemon.Start();
  ExpectARevokeToPassAFrozenDisk(daemon);
  ExpectAShareOfTasks(daemon);
  ExpectANarrowingToFitAFullTable(daemon);
}

}  // namespace
}  // namespace capfence::test
