// One sandbox against the rest.
#include <capfence/maps.h>
#include <sys/mount.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/wait.h>

#include "base/files.h"
#include "tests/guest/agents/agent.h"
#include "tests/guest/audit/records.h"
#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

using Neighbours = TreeTest;

TEST_F(Neighbours, ARevokeASuspendAndADestroyPassARequestThatAFileSystemHangs) {
  Plant({"hung/"});
  Fd unserved = OpenOutside("/dev/fuse", O_RDWR | O_CLOEXEC);
  const Address peer("127.0.0.1", 9);
  Agent agent(capfenced, capfenced.Create("agent").Text("name"));
  const Held held = capfenced.Mint("agent", "net:connect", {"127.0.0.1"});
  agent.TryCreate("child").Ok();
  const Held lent(agent.TryDelegate(held.token, "child"));
  Puppet child(capfenced, "agent/child");
  EXPECT_EQ(child.Try(Probe, peer), kAllowed);

  Mount("test", At("hung"), "fuse", 0,
        fmt::format("fd={},rootmode=40000,user_id=0,group_id=0", unserved.get()));
  const Fd stuck = ConnectToPath(capfenced.SocketPath());
  const Fields mint = {
      {"sandbox", "agent"}, {"class", "fs:read"}, {"scopes", List({At("hung/file")})}};
  const std::string tasks =
      fmt::format("/proc/{}/task/{}/syscall", capfenced.process().pid(), capfenced.process().pid());
  Checked(WriteAll(stuck.get(), "",
                   RequestText("POST", "/v1/capabilities", boost::json::serialize(mint))));
  Await("the main thread to wait",
        [&] { return Checked(ReadFile(tasks)).starts_with(fmt::format("{} ", SYS_futex)); });

  const uint64_t first = agent.Ask("DELETE", "/v1/capabilities/" + lent.id).Ok().Number("fence");
  EXPECT_EQ(child.Call(Probe, peer), -EACCES);
  EXPECT_EQ(capfenced.Act("suspend", "agent").Number("fence"), first + 1);
  EXPECT_EQ(agent.Call(Probe, peer), -EACCES);
  EXPECT_EQ(capfenced.Act("destroy", "agent/child").Number("fence"), first + 2);
  EXPECT_EQ(child.Wait(), -SIGKILL);
  EXPECT_EQ(capfenced.Revoke(held).Number("fence"), first + 3);
  EXPECT_TRUE(IsQuiet(stuck.get())) << "the mint was over first";

  Checked(umount2(At("hung").c_str(), MNT_FORCE | MNT_DETACH), "unmount");
  EXPECT_NE(ReadReply(stuck).body.Code(), "ok");
  Strings commits;
  for (const Json& record : capfenced.TakeRecords()) {
    if (record.Text("event") != "denied")
      commits.push_back(fmt::format("{} {}", record.Text("event"), record.Number("fence") - first));
  }
  EXPECT_THAT(commits, ::testing::ElementsAre("revoke 0", "suspend 1", "destroy 2", "revoke 3"));
}

TEST_F(Neighbours, SizesAreCheckedBeforeAnyWork) {
  capfenced.Create("agent");
  const Strings nonsense(5000, "not a scope");
  EXPECT_EQ(capfenced.TryMint("agent", "fs:read", nonsense).Code(), "limit");
  EXPECT_EQ(capfenced.TryMint("agent", "fs:read", {"/"}, {{"except", List(nonsense)}}).Code(),
            "limit");
  EXPECT_EQ(capfenced
                .TryDelegate(capfenced.Mint("agent", "fs:read", {"/"}).token, "agent",
                             {{"scopes", List(nonsense)}})
                .Code(),
            "limit");
  for (const char* field : {"grants", "read_write", "except"}) {
    EXPECT_EQ(capfenced.TryCreate("other", {{field, List(nonsense)}}).Code(), "limit") << field;
  }
}

TEST_F(Neighbours, RepeatsOfADenialAreFoldedWithTheirCount) {
  constexpr int kTries = 5000;
  Puppet agent = StartBare();
  agent.Must(
      [](Address peer) {
        for (int i = 0; i < kTries; ++i) Probe(peer);
        return 0;
      },
      Address("127.0.0.1", 9));
  EXPECT_EQ(capfenced.Get("/v1/denials?sandbox=agent").Objects("denials").at(0).Number("count"),
            kTries);
  const std::vector<Json> records = capfenced.TakeRecords("denied");
  uint64_t total = 0;
  for (const Json& record : records) total += record.Has("count") ? record.Number("count") : 1;
  EXPECT_EQ(total, kTries);
  EXPECT_LE(records.size(), CF_FOLD_AFTER + 8);
  EXPECT_EQ(capfenced.Show("agent").Number("lost_records"), 0);
  EXPECT_EQ(agent.Try(Probe, Address("127.0.0.2", 9)), NoCapability("net:connect", "127.0.0.2:9"));
}

// With no auditd, records wait in the kernel, which numbers each.
TEST_F(Neighbours, NoneWritesToTheHostsAuditLogUnpaced) {
  constexpr int kCalls = 5000;
  const auto next_serial = [] {
    const Fd messages = OpenOutside("/dev/kmsg", O_RDONLY | O_NONBLOCK);
    lseek(messages.get(), 0, SEEK_END);
    std::string line;
    Await("a mark in the audit log", [&] {
      OutputOf({"auditctl", "-m", "mark"});
      std::array<char, 2048> record{};
      while (line.find("text=mark") == std::string::npos &&
             read(messages.get(), record.data(), record.size()) > 0)
        line = record.data();
      return line.find("text=mark") != std::string::npos;
    });
    return std::stoul(line.substr(line.find(':', line.find("audit(")) + 1));
  };
  OutputOf({"auditctl", "-e", "1"});
  const std::string interval = ContentOf("/proc/sys/kernel/printk_ratelimit");
  WriteFile("/proc/sys/kernel/printk_ratelimit", "0");
  Puppet agent = StartBare();
  const auto repeat = [](long call) {
    for (int i = 0; i < kCalls; ++i) syscall(call, 0, 0, 0);
    return 0;
  };
  const uint64_t first = next_serial();
  agent.Must(repeat, SYS_clone3);
  EXPECT_LT(next_serial() - first, kCalls / 50);

  agent.Must([] { return setresuid(4711, 4711, 4711); });
  agent.Must([] {
    for (int i = 0; i < 250; ++i) {
      if (fork() == 0) raise(SIGSEGV);
      wait(nullptr);
    }
    return 0;
  });
  Await("the flood to be noticed",
        [&] { return OutputOf({"auditctl", "-l"}).find("uid=4711") != std::string::npos; });
  const Json muted = capfenced.TakeRecords("host_log_muted").at(0);
  EXPECT_EQ(muted.Number("uid"), 4711);
  const uint64_t second = next_serial();
  agent.Must(repeat, SYS_keyctl);
  EXPECT_LT(next_serial() - second, kCalls / 50);
  const Json folded = capfenced.TakeRecords("denied").back();
  EXPECT_EQ(folded.Text("object"), "keyctl");
  EXPECT_EQ(SchemaErrors({muted, folded}), "");
  WriteFile("/proc/sys/kernel/printk_ratelimit", interval);
  OutputOf({"sh", "-c", "auditctl -D; auditctl -e 0"});
}

TEST_F(Neighbours, EachHasItsShareOfObjectsAndWhatItLeavesIsRemoved) {
  Puppet hog = StartBare("hog");
  Puppet neighbour = StartBare();
  const int outsiders = Checked(msgget(IPC_PRIVATE, 0600), "make a queue");
  const int kept = neighbour.Must(semget, IPC_PRIVATE, 1, 0600);
  const int queue = hog.Must(msgget, IPC_PRIVATE, 0600);
  const int memory = hog.Must(shmget, IPC_PRIVATE, 1UL, 0600);
  EXPECT_EQ(hog.Must([] {
    int made = 2;
    while (semget(IPC_PRIVATE, 1, 0600) >= 0) ++made;
    return made;
  }),
            512);
  EXPECT_EQ(capfenced.TakeRecords("denied").at(0).Text("reason"), "limit");
  EXPECT_EQ(neighbour.Try(file::Open, std::string("/dev/ptmx"), O_RDWR), kAllowed);

  capfenced.Act("destroy", "hog");
  hog.Wait();
  Await("its objects to go",
        [] { return Lines(Checked(ReadFile("/proc/sysvipc/sem"))).size() == 2; });
  EXPECT_EQ(semctl(kept, 0, GETVAL), 0);
  EXPECT_EQ(msgctl(queue, IPC_RMID, nullptr), -1);
  EXPECT_EQ(shmctl(memory, IPC_RMID, nullptr), -1);
  EXPECT_EQ(msgctl(outsiders, IPC_RMID, nullptr), 0);
}

TEST_F(Neighbours, TasksMemoryAndCpusCanBeLimited) {
  const Finished created = capfenced.Cli({"sandbox", "create", "agent", "--ro", ProgramFolder(),
                                          "--tasks", "8", "--memory", "64M", "--cpus", "1.5"});
  ASSERT_EQ(created.status, 0) << created.err;
  EXPECT_EQ(capfenced.Show("agent").Number("max_memory_bytes"), 64 << 20);
  const auto run = [&](const std::string& script) {
    return capfenced.Cli(Concat({"exec", "agent", "--"}, Script(script)));
  };
  const std::string cgroup =
      "/sys/fs/cgroup" + Lines(run("capfence run -- cat /proc/self/cgroup").out).at(0).substr(3);
  EXPECT_EQ(ContentOf(cgroup + "/cpu.max"), "150000 100000\n");
  EXPECT_EQ(run("exec dd if=/dev/zero of=/dev/null bs=16M count=1").status, 0);
  EXPECT_EQ(run("exec dd if=/dev/zero of=/dev/null bs=128M count=1").status, -SIGKILL);
  EXPECT_THAT(capfenced.Cli(RunOf({"--tasks", "0"}, {"true"})).err, HasSubstr("from 1 up"));
  EXPECT_THAT(run("capfence run --tasks 100 -- true").err, HasSubstr("only the operator"));
  EXPECT_THAT(
      run("exec dash -c 'for i in 1 2 3 4 5 6 7; do sleep 600 & done; echo seven; sleep 600 &'")
          .out,
      "seven\n");
  EXPECT_EQ(ContentOf(cgroup + "/pids.events"), "max 1\n");
  capfenced.Act("destroy", "agent");
  Await("its cgroup to go", [&] { return access(cgroup.c_str(), F_OK) != 0; });
}

}  // namespace
}  // namespace capfence::test
