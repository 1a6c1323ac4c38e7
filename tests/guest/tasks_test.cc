// Tags, the seccomp filter, and what no capability grants.
#include <bpf/bpf.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <set>
#include <thread>

#include "base/files.h"
#include "base/text.h"
#include "policy/parser.h"
#include "policy/syscalls.h"
#include "tests/guest/harness/fixture.h"
#include "tests/guest/harness/preemption.h"

namespace capfence::test {
namespace {

// Runs `body` in a child, and fails as it does.
template <typename Body>
long InChild(Body body) {
  const pid_t child = fork();
  if (child == 0) _exit(body() < 0 ? errno : 0);
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) return -1;
  errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
  return errno == 0 ? 0 : -1;
}

long ProbeInThread(Address peer) {
  int error = 0;
  std::thread([&] { error = Probe(peer) < 0 ? errno : 0; }).join();
  errno = error;
  return error == 0 ? 0 : -1;
}

long ProbeInChild(Address peer) {
  return InChild([&] { return Probe(peer); });
}

// The grandchild probes once its parent has gone, from a session of its own.
long ProbeInOrphan(Address peer) {
  std::array<int, 2> report{};
  if (pipe(report.data()) < 0) return -1;
  InChild([&] {
    const pid_t parent = getpid();
    if (fork() != 0) return 0;
    setsid();
    while (getppid() == parent) sched_yield();
    const int error = Probe(peer) < 0 ? errno : 0;
    return static_cast<int>(write(report[1], &error, sizeof(error)));
  });
  close(report[1]);
  int error = ENODATA;
  if (read(report[0], &error, sizeof(error)) < 0) return -1;
  errno = error;
  return error == 0 ? 0 : -1;
}

// From a second thread, which then takes over the leader's pid. The shell's status 1 is EPERM.
long ProbeAfterExec(Address peer) {
  std::string path = peer.Text();
  path[path.find(':')] = '/';
  const std::string script = "exec 2>&- 3<>/dev/udp/" + path;
  return InChild([&] {
    std::thread([&] {
      execl("/bin/bash", "bash", "--norc", "-c", script.c_str(), nullptr);
    }).join();
    errno = ENOEXEC;
    return -1;
  });
}

class Tags : public GuestTest {
 protected:
  const Server granted{SOCK_DGRAM, "127.0.0.2"};
  const Server other{SOCK_DGRAM, "127.0.0.3"};
  const Fields grants = {{"grants", List({"net:connect=127.0.0.2"})}};
};

TEST_F(Tags, ThreadsForksOrphansAndExecKeepTheTag) {
  Puppet agent = Start("agent", grants);
  for (const auto probe : {ProbeInThread, ProbeInChild, ProbeInOrphan, ProbeAfterExec}) {
    EXPECT_EQ(agent.Try(probe, granted.address()), kAllowed);
    EXPECT_EQ(agent.Try(probe, other.address()),
              NoCapability("net:connect", other.address().Text()));
  }
}

struct Storm {
  static constexpr int kWorkers = 8;
  static constexpr int kForksEach = 50;
  static constexpr int kProbes = kWorkers * kForksEach * 2;

  std::atomic<int> allowed;
  std::atomic<int> denied;
  std::atomic<int> workers_done;
};

long RaiseStorm(Storm* storm, Address granted, Address other) {
  const auto probe = [&] {
    storm->allowed += Probe(granted) == 0;
    storm->denied += Probe(other) < 0 && errno == EPERM;
  };
  for (int worker = 0; worker < Storm::kWorkers; ++worker) {
    if (fork() != 0) continue;
    for (int i = 0; i < Storm::kForksEach; ++i) {
      InChild([&] {
        const std::jthread thread(probe);
        probe();
        return 0;
      });
    }
    ++storm->workers_done;
    _exit(0);
  }
  while (wait(nullptr) > 0) continue;
  return 0;
}

TEST_F(Tags, AForkStormUnderFullPreemptionLosesNoTagAndSpreadsNone) {
  const FullPreemption preemption;
  ASSERT_EQ(FullPreemption::Mode(), "full");
  const Shared<Storm> storm;
  Puppet agent = Start("agent", grants);

  // Meanwhile the daemon writes the maps, and untagged tasks reuse the memory of tagged ones.
  agent.Begin(RaiseStorm, storm.get(), granted.address(), other.address());
  while (storm->workers_done < Storm::kWorkers && !HasEnded(agent.pid())) {
    capfenced.Revoke(capfenced.Mint("agent", "net:connect", {"127.0.0.2"}));
    ASSERT_EQ(ProbeInChild(other.address()), 0);
  }
  agent.Finish();

  EXPECT_EQ(storm->allowed, Storm::kProbes);
  EXPECT_EQ(storm->denied, Storm::kProbes);
  EXPECT_EQ(capfenced.Show("agent").Number("denials"), Storm::kProbes);
  EXPECT_EQ(capfenced.TakeRecords("denied").size(), Storm::kProbes);
  Await("the tags to go", [&] { return capfenced.Show("agent").Number("tasks") == 1; });
}

TEST_F(Tags, UntaggedTasksAreNeverDeniedOrRecorded) {
  capfenced.Apply("");
  Puppet agent = Start("agent");
  ASSERT_EQ(agent.Try(Probe, other.address()), NoCapability("net:connect", other.address().Text()));

  for (const auto probe : {Probe, ProbeInThread, ProbeInChild, ProbeInOrphan, ProbeAfterExec}) {
    EXPECT_EQ(probe(other.address()), 0);
  }
  const Server listener(SOCK_STREAM, "127.0.0.3", FreshPort());
  EXPECT_EQ(Send(ConnectTo(listener.address()).get()), 1);
  EXPECT_EQ(listener.Receive(), kPayload);
  EXPECT_TRUE(Fd(socket(AF_PACKET, SOCK_RAW, 0)));
  EXPECT_TRUE(Fd(socket(AF_NETLINK, SOCK_RAW, NETLINK_KOBJECT_UEVENT)));
  EXPECT_EQ(capfenced.TakeRecords().size(), 0);
}

TEST_F(Tags, ThePinnedFileListsEachTaskWithItsSandboxAndEpoch) {
  const Json sandbox = capfenced.Create("agent");
  Puppet agent(capfenced, "agent");
  const pid_t child = agent.Must(LeaveASleeper);
  const uint64_t epoch = capfenced.Apply(kOpenNetwork);

  std::set<pid_t> pids;
  for (const TaggedTask& task : capfenced.Tasks()) {
    EXPECT_NE(task.pid, getpid());
    if (task.sandbox_id != sandbox.Number("id")) continue;
    pids.insert(task.pid);
    EXPECT_EQ(task.tid, task.pid);
    EXPECT_EQ(task.epoch, epoch);
    EXPECT_EQ(task.filter_epoch, sandbox.Number("epoch"));
  }
  EXPECT_EQ(pids, std::set({agent.pid(), child}));
}

TEST_F(Tags, DestroyKillsEveryTaskOfTheSandboxAndNoOther) {
  const uint64_t id = capfenced.Create("agent").Number("id");
  Puppet agent(capfenced, "agent");
  Puppet bystander = Start("bystander", grants);
  const pid_t sleeper = agent.Must(LeaveASleeper);
  // A task that keeps changing its pid.
  agent.Must([] {
    if (fork() != 0) return 0;
    while (true) {
      if (fork() > 0) _exit(0);
    }
  });

  capfenced.Act("destroy", "agent");
  EXPECT_EQ(agent.Wait(), -SIGKILL);
  Await("the sleeper to die", [&] { return HasEnded(sleeper); });
  Await("the tags to go", [&] { return capfenced.Get("/v1/status").Number("tasks") == 1; });
  capfenced.TakeRecords();
  EXPECT_EQ(bystander.Try(Probe, granted.address()), kAllowed);
  EXPECT_GT(capfenced.Create("agent").Number("id"), id);
}

TEST_F(Tags, AHostileNameStaysText) {
  const std::string name = "a\n\x1b[2J\"\xff\xc2\x9b\\x41";
  Puppet agent = Start("agent");
  agent.Must([](const std::string& comm) { return prctl(PR_SET_NAME, comm.c_str()); }, name);
  ASSERT_EQ(agent.Call(Probe, other.address()), -EPERM);

  const Json record = capfenced.TakeRecords("denied").at(0);
  EXPECT_EQ(Unescape(record.Text("comm")), name);
  const Strings log = Lines(Checked(ReadFile(capfenced.Get("/v1/status").Text("audit_log"))));
  EXPECT_EQ(Json::Parse(log.back())["seq"], record["seq"]);
  const Finished shown =
      capfenced.Cli({"audit", "--after", std::to_string(record.Number("seq") - 1)});
  ASSERT_EQ(Lines(shown.out).size(), 1) << shown.out << shown.err;
  EXPECT_EQ(Printable(Lines(shown.out).front()), Lines(shown.out).front());
}

using Filter = GuestTest;

long CallAsI386() {
  constexpr long kGetpid = 20;
  long result = kGetpid;
  asm volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
  errno = static_cast<int>(-result);
  return static_cast<int>(result) < 0 ? -1 : 0;
}

long CallByNumber(long number) { return syscall(number, 0, 0, 0, 0, 0, 0); }

TEST_F(Filter, ForeignAndUnknownCallsFailAndKillNothing) {
  Puppet agent = Start("agent");
  ASSERT_EQ(CallAsI386(), 0);
  EXPECT_EQ(agent.Try(CallAsI386), Unrecorded(ENOSYS));
  EXPECT_EQ(agent.Try(CallByNumber, SYS_getpid), kAllowed);
  // These kernels have no x32, but the filter sees such a call before the kernel refuses it.
  for (const long number : {__X32_SYSCALL_BIT | SYS_getpid, 1000, -2, SYS_io_uring_setup}) {
    EXPECT_EQ(agent.Try(CallByNumber, number), Unrecorded(ENOSYS)) << number;
  }
}

TEST_F(Filter, CallsOffTheListAreRefusedAndRecorded) {
  Puppet agent = Start("agent");
  EXPECT_EQ(agent.Try(CallByNumber, SYS_keyctl), Filtered("keyctl"));
  EXPECT_EQ(agent.Try(unshare, CLONE_FILES), kAllowed);
  EXPECT_EQ(agent.Try(unshare, CLONE_NEWUSER), Filtered("unshare"));
}

// A filter beneath the sandbox's own fails each marked call, so none is really made. Of two filters
// that both give an errno, the later one wins.
constexpr uint32_t kMark = 0x6d61726b;
constexpr int kPassed = EDOM;

void InterceptMarkedCalls() {
  auto program = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[5])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kMark, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | kPassed),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  });
  const sock_fprog filter{program.size(), program.data()};
  Checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), "load a filter");
}

long MakeMarkedCall(int number) {
  // The mark must not stay in its register, where the next real call would carry it.
  const long result = syscall(number, 0, 0, 0, 0, 0, kMark);
  asm volatile("xor %%r9d, %%r9d" : : : "r9");
  return result;
}

TEST_F(Filter, TheLoadedFilterAgreesWithThePolicyCallByCall) {
  const std::string rules = R"(syscalls = {allow = ["keyctl"], deny = ["personality", "ptrace"]})";
  const SyscallSet listed = Checked(ParsePolicy(rules)).syscalls;
  ASSERT_TRUE(listed.contains("keyctl") && !listed.contains("ptrace"));
  capfenced.Apply(rules);
  capfenced.Create("agent");
  Puppet agent(capfenced, "agent", {.before = InterceptMarkedCalls});

  Strings refused;
  for (const auto& [name, number] : KnownSyscalls()) {
    if (name == "uretprobe" || name == "uprobe") continue;  // The kernel lets no filter see them.
    const int refusal = IsNeverAllowed(name) || IsRecentSyscall(number) ? ENOSYS : EPERM;
    int expected = listed.contains(name) ? kPassed : refusal;
    // These could go from one pipe to another, and no hook would see a named FIFO.
    if (name == "tee" || name == "vmsplice") expected = ENOSYS;
    if (name == "splice") expected = EINVAL;
    EXPECT_EQ(agent.Call(MakeMarkedCall, number), -expected) << name;
    if (expected == EPERM) refused.push_back(name);
  }
  Strings recorded;
  for (const Json& record : capfenced.TakeRecords("denied")) {
    recorded.push_back(record.Text("object"));
  }
  EXPECT_EQ(recorded, refused);
}

TEST_F(Filter, AShorterListNeedsConsentWhileOldFiltersRun) {
  constexpr unsigned long kQuery = 0xffffffff;
  const std::string shorter = R"(syscalls.deny = ["personality"])";
  capfenced.Create("idle");
  Puppet old = Start("agent");
  const uint64_t old_epoch = capfenced.Show("agent").Number("epoch");

  const Json refused = capfenced.TryApply(shorter);
  EXPECT_EQ(refused.Code(), "filter_outdated");
  EXPECT_EQ(refused.Texts("sandboxes"), Strings({"agent"}));
  EXPECT_EQ(refused.Texts("syscalls"), Strings({"personality"}));
  EXPECT_EQ(Puppet(capfenced, "agent").Try(personality, kQuery), kAllowed);

  const Finished applied =
      capfenced.Cli({"policy", "apply", "-", "--keep-filters"}, {.input = PolicyWith(shorter)});
  EXPECT_EQ(applied.status, 0) << applied.err;
  EXPECT_EQ(old.Try(personality, kQuery), kAllowed);
  EXPECT_EQ(Puppet(capfenced, "agent").Try(personality, kQuery), Filtered("personality"));
  EXPECT_EQ(capfenced.Show("agent").Number("filter_epoch"), old_epoch);
}

TEST_F(Filter, ALauncherCannotEnterWithTheFilterOfAnEarlierEpoch) {
  const auto enters_with = [](const Ticket& ticket) {
    return InChild([&] {
             errno = ESTALE;
             return EnterSandbox(ticket, {}).value_or(false) ? 0 : -1;
           }) == 0;
  };
  capfenced.Create("agent");
  const Ticket early = capfenced.AskToEnter("agent").ticket;
  ASSERT_TRUE(enters_with(early));
  capfenced.Apply(R"(syscalls.deny = ["personality"])");
  EXPECT_FALSE(enters_with(early));
  EXPECT_TRUE(enters_with(capfenced.AskToEnter("agent").ticket));
}

using Isolation = GuestTest;

TEST_F(Isolation, TaggedRootCannotUseTheAdminSocket) {
  const Fd handed = ConnectToPath(capfenced.SocketPath());
  const Fd passed = ConnectToPath(capfenced.SocketPath());
  const std::string alias = capfenced.directory() + "/run/alias.sock";
  Checked(link(capfenced.SocketPath().c_str(), alias.c_str()), "link the socket");
  capfenced.Create("agent", {{"grants", List({"unix:connect=/"})}});
  Puppet agent(capfenced, "agent", {.hand_over = {handed.get()}});
  ASSERT_EQ(agent.Call(geteuid), 0);

  const int fd = agent.Must(socket, AF_UNIX, SOCK_STREAM, 0);
  EXPECT_EQ(agent.Try(ConnectPath, fd, capfenced.SocketPath()), Isolated(kAdminSocketName));
  EXPECT_EQ(agent.Try(ConnectPath, fd, alias), Isolated(kAdminSocketName));
  for (const int connection : {handed.get(), agent.Pass(passed.get())}) {
    for (const auto use : {Send, Write}) {
      EXPECT_EQ(agent.Try(use, connection), Isolated(kAdminSocketName));
    }
  }
  unlink(alias.c_str());
}

TEST_F(Isolation, TaggedRootCannotCallBpfEvenIfTheFilterAllowsIt) {
  const auto open_pin = [](const std::string& path) { return bpf_obj_get(path.c_str()); };
  const std::string pin = capfenced.pin_dir() + "/enter";
  ASSERT_TRUE(Fd(open_pin(pin)));
  EXPECT_EQ(Start("filtered").Try(open_pin, pin), Filtered("bpf"));
  capfenced.Apply(R"(syscalls.allow = ["bpf"])");
  EXPECT_EQ(Start("unfiltered").Try(open_pin, pin), Isolated("bpf"));
}

TEST_F(Isolation, AnOrdinaryUserCannotUseTheAdminSocket) {
  constexpr uid_t kNobody = 65534;
  const std::string& directory = capfenced.directory();
  Checked(chmod(directory.c_str(), 0755), "open up " + directory);
  const long result = InChild([&] {
    if (setresuid(kNobody, kNobody, kNobody) < 0) return 0L;
    return ConnectPath(socket(AF_UNIX, SOCK_STREAM, 0), capfenced.SocketPath());
  });
  EXPECT_EQ(result < 0 ? errno : 0, EACCES);
}

}  // namespace
}  // namespace capfence::test
