// What a task remembers of its verdicts must never outlive what made them true.
#include <sys/mount.h>

#include <filesystem>
#include <future>

#include "tests/guest/files/tree.h"
#include "tests/guest/races/pinned.h"

namespace capfence::test {
namespace {

namespace fs = std::filesystem;

// The first call may only find that something has moved. The second is remembered.
template <typename... Call>
void Warm(Puppet& agent, const Call&... call) {
  for (int i = 0; i < 3; ++i) agent.Must(call...);
}

void ApplyExactly(const Daemon& daemon, std::string_view text) {
  daemon.Post("/v1/epochs", {{"text", text}, {"apply", true}, {"force", true}}).Ok();
}

class Memory : public EachGroundTest {};
CF_ON_EACH_GROUND(Memory);
class Remembering : public TreeTest {};

// Without this, the other cases would pass with no memory at all. Only a commit tells tasks to
// forget, so a stamp that is changed behind the daemon's back shows what they remember.
TEST_P(Memory, ServesOpensReadsAndSends) {
  Plant({"in/a/file", "in/b/c/file"});
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  const auto peer = Address("127.0.0.2", 9);
  ApplyExactly(capfenced,
               "[classes]\n'fs:read' = {allow = ['/']}\n'net:connect' = {allow = ['127.0.0.2']}");
  capfenced.Mint("agent", "net:connect", {"127.0.0.2"});
  const int fd = agent.Must(file::Open, At("in/a/file"), O_RDONLY);
  const Pinned<cf_capability> table(capfenced, "cf_capabilities",
                                    Pinned<cf_capability>::Access::kWrite);
  const auto stamp = [&](uint64_t from, uint64_t to) {
    for (cf_capability& entry : table.entries().first(4096)) {
      if (entry.id != 0 && entry.revoked_at == from) entry.revoked_at = to;
    }
  };
  // A task also forgets every few seconds.
  Await("a round in which nothing is forgotten", [&] {
    Warm(agent, file::Fetch, At("in/a/file"));
    Warm(agent, file::ReadByte, fd);
    Warm(agent, Probe, peer);
    stamp(kNever, 1);
    const bool remembered = agent.Call(file::ReadByte, fd) >= 0 && agent.Call(Probe, peer) == 0 &&
                            agent.Call(file::Fetch, At("in/b/c/file")) == 0;
    EXPECT_EQ(agent.Call(Probe, Address("127.0.0.2", 10)), -EACCES);
    stamp(1, kNever);
    return remembered;
  });
}

TEST_P(Memory, EndsWithARenameOfTheFileOrOfAnythingAboveIt) {
  Plant({"in/open/a/file", "in/closed/"});
  Puppet agent = StartBare();
  Grant("fs:read", {"in/open"});
  const int fd = agent.Must(file::Open, At("in/open/a/file"), O_RDONLY);
  const fs::path top = fs::path(root()).parent_path();
  std::vector<std::array<std::string, 3>> moves = {
      {At("in/open/a/file"), At("in/closed/file"), At("in/closed/file")},
      {At("in/open/a"), At("in/closed/a"), At("in/closed/a/file")},
      {At("in/open"), At("in/shut"), At("in/shut/a/file")}};
  if (root().ends_with("/tree")) {
    moves.push_back({top, top.string() + "-moved", top.string() + "-moved/tree/in/open/a/file"});
  }
  for (const auto& [from, to, file] : moves) {
    Warm(agent, file::Fetch, At("in/open/a/file"));
    Warm(agent, file::ReadByte, fd);
    fs::rename(from, to);
    for (int i = 0; i < 3; ++i) {
      EXPECT_EQ(agent.Try(file::ReadByte, fd), NoCapability("fs:read", file));
      EXPECT_EQ(agent.Try(file::Fetch, file), NoCapability("fs:read", file));
    }
    fs::rename(to, from);
  }
}

TEST_F(Remembering, EndsWhenAMountMoves) {
  Plant({"in/here/", "out/there/"});
  Mount("moving", At("in/here"), "tmpfs");
  WriteFile(At("in/here/file"), kData);
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  const int fd = agent.Must(file::Open, At("in/here/file"), O_RDONLY);
  Warm(agent, file::ReadByte, fd);
  Mount(At("in/here"), At("out/there"), nullptr, MS_MOVE);
  EXPECT_EQ(agent.Try(file::Fetch, At("out/there/file")), NoRead("out/there/file"));
  EXPECT_EQ(agent.Try(file::ReadByte, fd), NoRead("out/there/file"));

  Mount(At("out/there"), At("in/here"), nullptr, MS_MOVE);
  Warm(agent, file::ReadByte, fd);
  Checked(umount2(At("in/here").c_str(), MNT_DETACH), "detach a mount");
  EXPECT_EQ(agent.Try(file::ReadByte, fd), NoCapability("fs:read", "(unreachable)/file"));
}

// With no rename, and in a loop, so that the kernel gives the new folder the old one's memory.
TEST_P(Memory, IsNotFooledByANewFolderOrByASimilarName) {
  Plant({});
  Puppet agent = StartBare();
  Grant("fs:read", {"in/12345678/granted-folder"});
  const auto plant = [&](const std::string& folder) {
    fs::create_directories(At(folder));
    WriteFile(At(folder + "/file"), kData);
    return folder + "/file";
  };
  for (const char* other :
       {"in/12345679/granted-folder", "in/12345678/granted-foldeR", "in/12345678/granted-folder2",
        "in/12345678granted-folder", "in/12345678/granted-/folder", "in/granted-folder"}) {
    Warm(agent, file::Fetch, At(plant("in/12345678/granted-folder")));
    fs::remove_all(At("in/12345678"));
    const std::string file = plant(other);
    EXPECT_EQ(agent.Try(file::Fetch, At(file)), NoRead(file));
  }
}

TEST_F(Remembering, IsNotPassedOnToALaterFileAtTheSameAddress) {
  Plant({"in/file", "out/file"});
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  for (int round = 0; round < 20; ++round) {
    std::array<int, 4> fds{};
    for (int& fd : fds) fd = agent.Must(file::Open, At("in/file"), O_RDONLY);
    for (const int fd : fds) agent.Must(file::ReadByte, fd);
    for (const int fd : fds) agent.Must(close, fd);
    // Linux 6.1 reuses a file's memory only after a grace period.
    AwaitBootTime(BootNow() + 30'000'000);
    std::array<Fd, 8> others;
    for (Fd& other : others) other = OpenOutside(At("out/file"), O_RDONLY);
    for (const Fd& other : others) {
      const int fd = agent.Pass(other.get());
      ASSERT_EQ(agent.Call(file::ReadByte, fd), -EPERM);
      agent.Must(close, fd);
    }
  }
}

TEST_P(Memory, OfATreeOpensNothingThatIsExcludedBeneathIt) {
  Plant({"in/a/file", "in/a/.envy", "in/a/.env", "in/a/long-excluded-name/file", "in/b/file",
         "in/b/secret", "in/c/.key"});
  Deny({"**/.key"}, {});
  Puppet agent = StartBare();
  const Held held = Grant("fs:read", {"in"}, {"**/.env", "**/long-excluded-name", "in/b/secret"});
  Warm(agent, file::Fetch, At("in/a/file"));
  Warm(agent, file::Fetch, At("in/b/file"));
  Warm(agent, file::Touch, At("in/b"), O_RDONLY);
  Warm(agent, file::Touch, At("in/c"), O_RDONLY);
  EXPECT_EQ(agent.Try(file::Fetch, At("in/a/.envy")), kAllowed);
  for (const char* path : {"in/a/.env", "in/a/long-excluded-name/file", "in/b/secret"}) {
    EXPECT_EQ(agent.Try(file::Fetch, At(path)), NoRead(path));
  }
  EXPECT_EQ(agent.Try(file::Fetch, At("in/c/.key")),
            Denied("out_of_policy", held, At("in/c/.key")));
  EXPECT_EQ(agent.Try(file::Touch, At("in/a/file"), O_RDWR), NoWrite("in/a/file"));
}

TEST_F(Remembering, ATreeOpensNoDeviceAndNoneOfTheDaemonsFiles) {
  Plant({"in/file"});
  Deny({}, {});
  Puppet agent = StartBare();
  capfenced.Mint("agent", "fs:read", {"/"});
  const std::string store = capfenced.directory() + "/state/state.db";
  Warm(agent, file::Touch, capfenced.directory(), O_RDONLY);
  Warm(agent, file::Touch, std::string("/dev/null"), O_RDONLY);
  Warm(agent, file::Touch, std::string("/dev"), O_RDONLY);
  Warm(agent, file::Touch, std::string("/proc/version"), O_RDONLY);
  for (const std::string& path : Strings{store, "/dev/kmsg", "/proc/1/cmdline"}) {
    EXPECT_EQ(agent.Try(file::Touch, path, O_RDONLY), OffLimits("fs:read", path));
  }
}

TEST_F(Remembering, EndsWhenACapabilityOrItsPrerequisiteExpires) {
  Plant({"in/file"});
  ApplyExactly(capfenced,
               "[classes]\n'fs:read' = {allow = ['/']}\n'net:raw' = {}\n"
               "'net:connect' = {allow = ['127.0.0.2'], requires = ['net:raw']}");
  Puppet reader = StartBare("reader");
  Puppet sender = StartBare("sender");
  const auto peer = Address("127.0.0.2", 9);
  // A slow guest may need more than one try to be warm in time.
  std::optional<Held> read, connect;
  int fd = -1;
  BootTime end = 0;
  for (int seconds = 1; fd < 0 || BootNow() >= end; seconds *= 2) {
    const Fields terms = {{"ttl", fmt::format("{}s", seconds)}};
    if (read) capfenced.Revoke(*read);
    end = BootNow() + seconds * 1'000'000'000UL;
    read = capfenced.Mint("reader", "fs:read", {At("in")}, terms);
    capfenced.Mint("sender", "net:raw", {}, terms);
    if (!connect) connect = capfenced.Mint("sender", "net:connect", {"127.0.0.2"});
    for (int i = 0; i < 3; ++i) {
      fd = static_cast<int>(reader.Call(file::Open, At("in/file"), O_RDONLY));
      sender.Call(Probe, peer);
    }
  }
  Await("the expiry", [&] { return capfenced.Verify(read->token).Code() == "expired"; });
  capfenced.TakeRecords();
  EXPECT_EQ(reader.Try(file::ReadByte, fd), Denied("expired", *read, At("in/file")));
  Await("the other", [&] {
    return capfenced.Get("/v1/capabilities/" + connect->id)["state"] == "prerequisite_missing";
  });
  EXPECT_EQ(sender.Try(Probe, peer), Denied("prerequisite_missing", *connect, peer.Text()));
}

// Each thread starts with a copy of what its maker remembered.
TEST_F(Remembering, EndsInEveryThreadWithEachKindOfCommit) {
  Plant({"in/file"});
  const auto read_in_a_thread = [](int fd) -> long {
    const int error = std::async([fd] { return file::ReadByte(fd) < 0 ? errno : 0; }).get();
    errno = error;
    return error == 0 ? 0 : -1;
  };
  const std::map<std::string, std::function<void(const Held&)>> commits = {
      {"revoked", [&](const Held& held) { capfenced.Revoke(held); }},
      {"suspended", [&](const Held&) { capfenced.Act("suspend", "agent"); }},
      {"out_of_policy", [&](const Held&) { Deny({"in"}, {}); }}};
  for (const auto& [reason, commit] : commits) {
    Deny({}, {});
    Puppet agent = StartWithBase();
    const Held held = Grant("fs:read", {"in"});
    const int fd = agent.Must(file::Open, At("in/file"), O_RDONLY);
    Warm(agent, read_in_a_thread, fd);
    Warm(agent, file::ReadByte, fd);
    commit(held);
    capfenced.TakeRecords();
    EXPECT_EQ(agent.Try(read_in_a_thread, fd), Denied(reason, held, At("in/file")));
    EXPECT_EQ(agent.Try(file::ReadByte, fd), Denied(reason, held, At("in/file")));
    capfenced.DestroyAll();
  }
}

}  // namespace
}  // namespace capfence::test
