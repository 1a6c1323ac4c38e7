// What no capability grants, tried with every file granted: as uid 0, as a user, and from inside
// namespaces of the sandbox's own.
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <filesystem>

#include <sys/prctl.h>
#include "base/files.h"
#include "policy/syscalls.h"
#include "tests/guest/harness/fixture.h"
#include "tests/guest/harness/terminal.h"

namespace capfence::test {
namespace {

namespace fs = std::filesystem;

using Path = const std::string&;

long OpenPath(Path path, int flags) { return open(path.c_str(), flags | O_NOCTTY, 0644); }
long Remove(Path path) { return remove(path.c_str()); }
long Move(Path from, Path to) { return rename(from.c_str(), to.c_str()); }
long Link(Path from, Path to) { return link(from.c_str(), to.c_str()); }
long OpenUp(Path path) { return chmod(path.c_str(), 0777); }
long MakeDirectory(Path path) { return mkdir(path.c_str(), 0755); }

// Runs a command when it goes out of scope.
class Undo {
 public:
  explicit Undo(Strings command) : command_(std::move(command)) {}
  Undo(const Undo&) = delete;
  Undo& operator=(const Undo&) = delete;
  ~Undo() { EXPECT_NO_THROW(OutputOf(command_)); }

 private:
  Strings command_;
};

std::string AllowingEverySyscall() {
  std::string names;
  for (const auto& [name, number] : KnownSyscalls()) {
    if (CheckAllowable(name)) names += fmt::format("\"{}\",", name);
  }
  return fmt::format("syscalls.allow = [{}]\n{}", names, kOpenNetwork);
}

enum class Setting : uint8_t {
  kBuiltInCalls,
  kEveryCall,  // The policy allows every system call that it can.
  kNested,     // Root has made user and mount namespaces, and has every privilege there.
  kUser,
};

class Anyone : public GuestTest, public ::testing::WithParamInterface<Setting> {
 protected:
  void SetUp() override {
    GuestTest::SetUp();
    if (Is(Setting::kEveryCall)) capfenced.Apply(AllowingEverySyscall());
    if (Is(Setting::kUser)) uid = Account(capfenced, "alice").uid();
    {
      const CallingAs owner(uid);
      name =
          capfenced
              .Create("root", {{"grants", List({"fs:read=/", "fs:write=/", "fs:exec=/",
                                                "unix:connect=/", "unix:connect=@*", "net:raw"})},
                               {"nested", Is(Setting::kNested)}})
              .Text("name");
    }
    fs::permissions(work, fs::perms::all);
    root.emplace(capfenced, name);
    ASSERT_EQ(root->Call(geteuid), uid);
    Nest(*root);
  }

  static bool Is(Setting setting) { return GetParam() == setting; }
  static void Nest(Puppet& puppet) {
    if (Is(Setting::kNested)) puppet.Must(unshare, CLONE_NEWUSER | CLONE_NEWNS);
  }

  // Past the filter, most such calls fail for lack of a privilege that the launcher has dropped.
  static Verdict OffTheList(std::string_view call, const Verdict& otherwise = Unrecorded(EPERM)) {
    return Is(Setting::kEveryCall) ? otherwise : Filtered(call);
  }

  // From another user namespace the kernel refuses it before the hooks are asked.
  static Verdict Untraceable(pid_t pid, int error = EPERM) {
    return Is(Setting::kNested) ? Unrecorded(error)
                                : SeenAs(error, Isolated(fmt::format("trace pid {}", pid)));
  }

  uid_t uid = 0;
  std::string name;
  std::optional<Puppet> root;
  const std::string work = MakeTemporaryDirectory();
};

// What the kernel's own permissions keep from a user.
class Root : public Anyone {};
// users/nested_test.cc has these for a sandbox that may make namespaces.
class NotNested : public Anyone {};

std::string NameOfSetting(const ::testing::TestParamInfo<Setting>& info) {
  return std::array{"BuiltInCalls", "EveryCall", "Nested", "User"}.at(
      static_cast<size_t>(info.param));
}

using enum Setting;
INSTANTIATE_TEST_SUITE_P(Isolation, Anyone,
                         ::testing::Values(kBuiltInCalls, kEveryCall, kNested, kUser),
                         NameOfSetting);
INSTANTIATE_TEST_SUITE_P(Isolation, Root, ::testing::Values(kBuiltInCalls, kEveryCall, kNested),
                         NameOfSetting);
INSTANTIATE_TEST_SUITE_P(Isolation, NotNested, ::testing::Values(kBuiltInCalls, kEveryCall, kUser),
                         NameOfSetting);

// Every fork of the test has this at the same address.
long word = 0;

// So a signal that arrives stays pending, where the test can see it.
void BlockSignalsAndLeadAGroup() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  setpgid(0, 0);
}

// Two processes with the uid and the privileges of the sandbox's, which the kernel alone would
// not protect from it: one untagged, and one in another sandbox.
class Outsiders {
 public:
  Outsiders(Daemon& daemon, uid_t uid) : untagged_(Checked(fork(), "fork")) {
    if (untagged_ == 0) {
      BlockSignalsAndLeadAGroup();
      *ready_.get() =
          DropPrivileges() && (uid == 0 || BecomeIds(uid, uid)) && prctl(PR_SET_DUMPABLE, 1) == 0;
      while (true) pause();
    }
    Await("the outsider", [&] { return ready_->load(); });
    const CallingAs owner(uid);
    tagged_.emplace(daemon, daemon.Create("neighbour").Text("name"),
                    Entry{.before = BlockSignalsAndLeadAGroup});
  }
  Outsiders(const Outsiders&) = delete;
  Outsiders& operator=(const Outsiders&) = delete;
  ~Outsiders() {
    kill(untagged_, SIGKILL);
    waitpid(untagged_, nullptr, 0);
  }

  std::array<pid_t, 2> pids() const { return {untagged_, tagged_->pid()}; }

 private:
  Shared<std::atomic<bool>> ready_;
  pid_t untagged_;
  std::optional<Puppet> tagged_;
};

std::string ProcFile(pid_t pid, std::string_view name) {
  return Checked(ReadFile(fmt::format("/proc/{}/{}", pid, name)));
}

bool HasPendingSignal(pid_t pid) {
  const std::string status = ProcFile(pid, "status");
  return status.find("SigPnd:\t0000000000000000\nShdPnd:\t0000000000000000") == std::string::npos;
}

Verdict Outside(std::string_view access, pid_t pid) {
  return Isolated(fmt::format("{} pid {}", access, pid));
}

using ReachCall = long (*)(pid_t);

int PidfdOf(pid_t pid) { return static_cast<int>(syscall(SYS_pidfd_open, pid, 0)); }

TEST_P(Anyone, SignalsStayInside) {
  const Outsiders outsiders(capfenced, uid);
  const Puppet sibling(capfenced, name, {.before = BlockSignalsAndLeadAGroup});
  for (const ReachCall send : std::initializer_list<ReachCall>{
           [](pid_t pid) -> long { return kill(pid, SIGUSR1); },
           [](pid_t pid) -> long { return killpg(pid, SIGUSR1); },
           [](pid_t pid) -> long { return tgkill(pid, pid, SIGUSR1); },
           [](pid_t pid) -> long { return sigqueue(pid, SIGUSR1, {}); },
           [](pid_t pid) { return syscall(SYS_pidfd_send_signal, PidfdOf(pid), SIGUSR1, 0, 0); }}) {
    EXPECT_EQ(root->Try(send, sibling.pid()), kAllowed);
    for (const pid_t pid : outsiders.pids())
      EXPECT_EQ(root->Try(send, pid), Outside("signal", pid));
  }
  EXPECT_TRUE(HasPendingSignal(sibling.pid()));
  for (const pid_t pid : outsiders.pids()) EXPECT_FALSE(HasPendingSignal(pid));
}

TEST_P(Anyone, SigioCannotBeAimedOutside) {
  const auto control = [](int fd, int command, int value) { return fcntl(fd, command, value); };
  const auto aim_exactly = [](int fd, pid_t pid) {
    const f_owner_ex owner{F_OWNER_PID, pid};
    return fcntl(fd, F_SETOWN_EX, &owner);
  };
  const auto aim_by_ioctl = [](int fd, int request, pid_t pid) { return ioctl(fd, request, &pid); };
  const Outsiders outsiders(capfenced, uid);
  const Shared<std::array<int, 2>> pair;
  Puppet agent(capfenced, name, {.before = BlockSignalsAndLeadAGroup});
  Nest(agent);
  agent.Must(socketpair, AF_UNIX, SOCK_STREAM, 0, pair->data());
  const int fd = pair->front();
  ASSERT_EQ(agent.Try(control, fd, F_SETOWN, agent.pid()), kAllowed);
  ASSERT_EQ(agent.Try(control, fd, F_SETSIG, SIGUSR1), kAllowed);
  ASSERT_EQ(agent.Try(control, fd, F_SETFL, O_ASYNC), kAllowed);

  for (const pid_t pid : outsiders.pids()) {
    EXPECT_EQ(agent.Try(control, fd, F_SETOWN, pid), Isolated("SIGIO owner"));
    EXPECT_EQ(agent.Try(control, fd, F_SETOWN, -pid), Isolated("SIGIO owner"));
    EXPECT_EQ(agent.Try(aim_exactly, fd, pid), Isolated("SIGIO owner"));
    for (const int request : {FIOSETOWN, SIOCSPGRP}) {
      EXPECT_EQ(agent.Try(aim_by_ioctl, fd, request, pid),
                Isolated(fmt::format("ioctl {:#x}", request)));
    }
    agent.Must(Send, pair->back());
    EXPECT_FALSE(HasPendingSignal(pid));
  }
  EXPECT_TRUE(HasPendingSignal(agent.pid()));
}

TEST_P(Anyone, SigioThatWasAimedOutsideCannotBeArmed) {
  const auto control = [](int fd, int command, int value) { return fcntl(fd, command, value); };
  const auto arm_by_ioctl = [](int fd, int on) { return ioctl(fd, FIOASYNC, &on); };
  const Outsiders outsiders(capfenced, uid);
  for (const pid_t pid : outsiders.pids()) {
    std::array<int, 2> ends{};
    Checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a pair");
    const Fd aimed(ends[0]);
    const Fd other(ends[1]);
    Checked(fcntl(aimed.get(), F_SETOWN, pid), "aim SIGIO");
    const int fd = root->Pass(aimed.get());
    EXPECT_EQ(root->Try(control, fd, F_SETFL, O_NONBLOCK), kAllowed);
    EXPECT_EQ(root->Try(control, fd, F_SETSIG, SIGUSR1), Isolated("SIGIO owner"));
    EXPECT_EQ(root->Try(control, fd, F_SETLEASE, F_RDLCK), Isolated("SIGIO owner"));
    EXPECT_EQ(root->Try(control, fd, F_NOTIFY, DN_CREATE), Isolated("SIGIO owner"));
    EXPECT_EQ(root->Try(control, fd, F_SETFL, O_ASYNC), Isolated("SIGIO owner"));
    EXPECT_EQ(root->Try(arm_by_ioctl, fd, 1), Isolated(fmt::format("ioctl {:#x}", FIOASYNC)));
    Checked(Send(other.get()), "send");
    EXPECT_FALSE(HasPendingSignal(pid));
  }
}

template <auto Copy>
long CopyWord(pid_t pid, long* local) {
  const iovec here{local, sizeof(word)};
  const iovec there{&word, sizeof(word)};
  return Copy(pid, &here, 1, &there, 1, 0);
}

long ReadWord(pid_t pid) {
  long value = 0;
  return CopyWord<process_vm_readv>(pid, &value) < 0 ? -1 : value;
}

long WriteWord(pid_t pid) {
  long value = 1;
  return CopyWord<process_vm_writev>(pid, &value);
}

TEST_P(Anyone, TracingStaysInside) {
  const Outsiders outsiders(capfenced, uid);
  const pid_t child = root->Must(LeaveASleeper);
  for (const ReachCall trace : std::initializer_list<ReachCall>{
           ReadWord, WriteWord, [](pid_t pid) { return ptrace(PTRACE_SEIZE, pid, 0, 0); },
           [](pid_t pid) { return syscall(SYS_pidfd_getfd, PidfdOf(pid), STDERR_FILENO, 0); }}) {
    EXPECT_EQ(root->Try(trace, child), kAllowed);
    for (const pid_t pid : outsiders.pids()) EXPECT_EQ(root->Try(trace, pid), Untraceable(pid));
  }
  EXPECT_EQ(ReadWord(child), 1);
  for (const pid_t pid : outsiders.pids()) {
    EXPECT_EQ(ReadWord(pid), 0);
    EXPECT_THAT(ProcFile(pid, "status"), HasSubstr("TracerPid:\t0\n"));
  }
  EXPECT_EQ(root->Try([] { return ptrace(PTRACE_TRACEME, 0, 0, 0); }), Outside("trace", getpid()));
}

TEST_P(Anyone, ProcShowsOnlyTasksInside) {
  const auto read_link = [](Path path) {
    char byte = 0;
    return readlink(path.c_str(), &byte, 1);
  };
  const Outsiders outsiders(capfenced, uid);
  const pid_t child = root->Must(LeaveASleeper);
  for (const char* file : {"", "/cmdline", "/environ", "/status", "/stat", "/maps", "/mem", "/fd",
                           "/mountinfo", "/net/unix", "/task/{}/cmdline", "/task/{}/net/stat"}) {
    const auto path_of = [&](pid_t pid) {
      return fmt::format("/proc/{}", pid) + fmt::format(fmt::runtime(file), pid);
    };
    EXPECT_EQ(root->Try(OpenPath, path_of(child), O_RDONLY), kAllowed) << file;
    for (const pid_t pid : outsiders.pids()) {
      EXPECT_EQ(root->Try(OpenPath, path_of(pid), O_RDONLY), OffLimits("fs:read", path_of(pid)));
    }
  }
  for (const pid_t pid : outsiders.pids()) {
    const std::string folder = fmt::format("/proc/{}/", pid);
    const std::string score = folder + "oom_score_adj";
    EXPECT_EQ(root->Try(OpenPath, score, O_WRONLY), OffLimits("fs:write", score));
    const Fd opened(Checked(OpenPath(folder + "cmdline", O_RDONLY), "open cmdline"));
    EXPECT_EQ(root->Try(Read, root->Pass(opened.get())), OffLimits("fs:read", folder + "cmdline"));
    for (const char* link : {"exe", "cwd", "root", "fd/2", "ns/mnt"}) {
      const Verdict refused = Untraceable(pid, EACCES);
      EXPECT_EQ(root->Try(read_link, folder + link), refused) << link;
      EXPECT_EQ(root->Try(OpenPath, folder + link, O_PATH), refused) << link;
    }
  }
}

TEST_P(Anyone, LimitsAndSchedulingChangeOnlyInside) {
  const auto settings_of = [](pid_t pid) {
    cpu_set_t cpus;
    Checked(sched_getaffinity(pid, sizeof(cpus), &cpus), "read the affinity");
    return std::tuple(ProcFile(pid, "limits"), getpriority(PRIO_PROCESS, pid), CPU_COUNT(&cpus),
                      sched_getscheduler(pid), syscall(SYS_ioprio_get, 1, pid));
  };
  const Outsiders outsiders(capfenced, uid);
  const pid_t child = root->Must(LeaveASleeper);
  const auto before = settings_of(child);
  for (const ReachCall adjust : std::initializer_list<ReachCall>{
           [](pid_t pid) -> long {
             const rlimit few{8, 8};
             return prlimit(pid, RLIMIT_NOFILE, &few, nullptr);
           },
           [](pid_t pid) -> long { return setpriority(PRIO_PROCESS, pid, 19); },
           [](pid_t pid) { return syscall(SYS_sched_setaffinity, pid, 8, &(word = 1)); },
           [](pid_t pid) -> long {
             const sched_param none{};
             return sched_setscheduler(pid, SCHED_BATCH, &none);
           },
           [](pid_t pid) {
             constexpr int kIdleClass = 3 << 13;
             return syscall(SYS_ioprio_set, 1, pid, kIdleClass);
           }}) {
    EXPECT_EQ(root->Try(adjust, child), kAllowed);
    for (const pid_t pid : outsiders.pids()) {
      EXPECT_EQ(root->Try(adjust, pid), Outside("adjust", pid));
    }
  }
  const auto find_pages = [](pid_t pid) { return syscall(SYS_move_pages, pid, 0, 0, 0, 0, 0); };
  EXPECT_EQ(root->Try(find_pages, child), OffTheList("move_pages", kAllowed));
  for (const pid_t pid : outsiders.pids()) {  // The kernel asks first whether it may trace them.
    EXPECT_EQ(root->Try(find_pages, pid), OffTheList("move_pages", Outside("trace", pid)));
  }
  EXPECT_NE(settings_of(child), before);
  for (const pid_t pid : outsiders.pids()) EXPECT_EQ(settings_of(pid), before);
}

TEST_P(Anyone, TheSessionsNiceValueStaysAsItIs) {
  const auto write_to = [](Path path) { return open(path.c_str(), O_WRONLY); };
  const std::string folder = fmt::format("/proc/{}/", root->pid());
  EXPECT_EQ(root->Try(write_to, folder + "comm"), kAllowed);
  EXPECT_EQ(root->Try(write_to, folder + "autogroup"), OffLimits("fs:write", folder + "autogroup"));
}

TEST_P(NotNested, MountsAndTheRootStayAsTheyAre) {
  OutputOf({"mount", "-t", "tmpfs", "tmpfs", work});
  const Undo mounted({"umount", work});
  const std::string mounts = ProcFile(root->pid(), "mountinfo");
  for (const unsigned long flags : {0, +MS_BIND, MS_REMOUNT | MS_RDONLY, +MS_SHARED}) {
    const auto mount_at = [](Path path, unsigned long how) {
      return mount(path.c_str(), path.c_str(), "tmpfs", how, nullptr);
    };
    EXPECT_EQ(root->Try(mount_at, work, flags), OffTheList("mount", Isolated("mount")));
  }
  EXPECT_EQ(root->Try([](Path path) { return umount2(path.c_str(), MNT_DETACH); }, work),
            OffTheList("umount2"));
  EXPECT_EQ(root->Try(fsopen, "tmpfs", 0), OffTheList("fsopen"));
  EXPECT_EQ(root->Try([](Path path) { return open_tree(-1, path.c_str(), OPEN_TREE_CLONE); }, work),
            OffTheList("open_tree"));
  EXPECT_EQ(root->Try([](Path path) { return chroot(path.c_str()); }, work), OffTheList("chroot"));
  EXPECT_EQ(root->Try([](Path path) { return syscall(SYS_pivot_root, path.c_str(), path.c_str()); },
                      work),
            OffTheList("pivot_root"));
  EXPECT_EQ(ProcFile(root->pid(), "mountinfo"), mounts);
}

TEST_P(NotNested, NoNamespaceIsMadeOrJoined) {
  const auto clone_with = [](int flag) {
    const long child = syscall(SYS_clone, flag | SIGCHLD, 0, 0, 0, 0);
    if (child == 0) _exit(0);
    return child;
  };
  for (const int flag : {CLONE_NEWUSER, CLONE_NEWNS, CLONE_NEWNET, CLONE_NEWPID, CLONE_NEWIPC,
                         CLONE_NEWUTS, CLONE_NEWCGROUP}) {
    EXPECT_EQ(root->Try(unshare, flag), Filtered("unshare"));
    EXPECT_EQ(root->Try(clone_with, flag), Filtered("clone"));
  }
  EXPECT_EQ(root->Try(unshare, CLONE_FILES | CLONE_FS), kAllowed);
  EXPECT_EQ(root->Try(unshare, CLONE_NEWTIME), Filtered("unshare"));
  constexpr int kUnshareEmptyMntns = 0x100000;
  EXPECT_EQ(root->Try(unshare, kUnshareEmptyMntns), Filtered("unshare"));
  EXPECT_EQ(root->Try([] { return syscall(SYS_clone3, 0, 0); }), Unrecorded(ENOSYS));

  // In a user namespace that its uid owns, a task has every privilege.
  const Process holder({"unshare", "--user", "--net", "cat"}, {.input = "ready"});
  holder.AwaitOutput("ready");
  for (const char* kind : {"user", "net"}) {
    const auto link_of = [&](pid_t pid) { return fmt::format("/proc/{}/ns/{}", pid, kind); };
    const Fd theirs(Checked(OpenPath(link_of(holder.pid()), O_RDONLY), "open a namespace"));
    EXPECT_EQ(root->Try(setns, root->Pass(theirs.get()), 0), Filtered("setns")) << kind;
    EXPECT_EQ(fs::read_symlink(link_of(root->pid())), fs::read_symlink(link_of(getpid())));
  }
}

TEST_P(Anyone, BpfModulesAndOtherSocketFamiliesAreOutOfReach) {
  const auto call = [](long number, long first) { return syscall(number, first, "", 0, 0, 0); };
  const int image = root->Must(OpenPath, work + "/module.ko", O_RDWR | O_CREAT);
  EXPECT_EQ(root->Try(call, SYS_init_module, 0), OffTheList("init_module"));
  EXPECT_EQ(root->Try(call, SYS_finit_module, image), OffTheList("finit_module"));
  EXPECT_EQ(root->Try([] { return syscall(SYS_delete_module, "capfence_absent", 0); }),
            OffTheList("delete_module"));
  EXPECT_EQ(root->Try([] { return syscall(SYS_bpf, BPF_OBJ_GET, 0, 0); }),
            OffTheList("bpf", Isolated("bpf")));

  const std::string modules = Checked(ReadFile("/proc/modules"));
  for (int family = AF_UNIX + 1; family < AF_MAX; ++family) {
    if (family == AF_INET || family == AF_INET6 || family == AF_PACKET) continue;
    const int protocol = family == AF_NETLINK ? NETLINK_GENERIC : 0;
    EXPECT_EQ(root->Try(socket, family, SOCK_DGRAM, protocol),
              Isolated(SocketName(family, SOCK_DGRAM, protocol)));
  }
  EXPECT_EQ(Lines(Checked(ReadFile("/proc/modules"))).size(), Lines(modules).size());
}

TEST_P(Root, DeviceNodesCannotBeMadeOrChanged) {
  const auto make = [](Path path, mode_t type) {
    return mknod(path.c_str(), type | 0600, makedev(1, 3));
  };
  const std::string node = work + "/node";
  EXPECT_EQ(root->Try(make, work + "/fifo", S_IFIFO), kAllowed);
  for (const mode_t type : {S_IFCHR, S_IFBLK}) {
    EXPECT_EQ(root->Try(make, node, type), OffLimits("fs:write", node));
  }
  Checked(make(node, S_IFCHR), "make a node");
  EXPECT_EQ(root->Try(OpenPath, node, O_RDWR), kAllowed);

  const Verdict refused = OffLimits("fs:write", node);
  EXPECT_EQ(root->Try(Remove, node), refused);
  EXPECT_EQ(root->Try(OpenUp, node), refused);
  EXPECT_EQ(root->Try([](Path path) { return chown(path.c_str(), 1, 1); }, node),
            Is(kNested) ? Unrecorded(EINVAL) : refused);
  EXPECT_EQ(root->Try(Move, node, node + "2"), refused);
  EXPECT_EQ(root->Try(Link, node, node + "2"), refused);
  EXPECT_EQ(root->Try(Move, work + "/fifo", node), refused);
  struct stat after{};
  Checked(stat(node.c_str(), &after), "inspect " + node);
  EXPECT_EQ(std::tuple(after.st_mode, after.st_uid, after.st_nlink),
            std::tuple(S_IFCHR | 0600, 0, 1));
}

TEST_P(Root, ADiskNeedsAGrantThatNamesIt) {
  const std::string image = work + "/image";
  WriteFile(image, std::string(4096, 'd'));
  const std::string disk = Lines(OutputOf({"losetup", "--find", "--show", image})).at(0);
  const Undo attached({"losetup", "--detach", disk});
  const Fd opened(Checked(OpenPath(disk, O_RDWR), "open " + disk));
  EXPECT_EQ(root->Try(OpenPath, disk, O_RDONLY), OffLimits("fs:read", disk));
  EXPECT_EQ(root->Try(OpenPath, disk, O_WRONLY), OffLimits("fs:write", disk));
  EXPECT_EQ(root->Try(Write, root->Pass(opened.get())), OffLimits("fs:write", disk));

  capfenced.Mint("root", "fs:read", {disk});
  EXPECT_EQ(root->Try(Read, root->Must(OpenPath, disk, O_RDONLY)), kAllowed);
  EXPECT_EQ(root->Try(OpenPath, disk, O_RDWR), OffLimits("fs:write", disk));
  Checked(fsync(opened.get()), "flush " + disk);
  EXPECT_EQ(Checked(ReadFile(image)), std::string(4096, 'd'));
}

TEST_P(Anyone, NothingCanBeTypedIntoItsTerminal) {
  const auto request = [](int fd, unsigned long number) {
    const std::array<char, 8> argument = {'\n'};
    return ioctl(fd, number, argument.data());
  };
  const Terminal terminal;
  Checked(fchown(terminal.slave(), uid, uid), "give the terminal away");
  Puppet agent(capfenced, name, {.hand_over = {terminal.slave()}});
  Nest(agent);
  agent.Must(setsid);
  agent.Must([](int fd) { return ioctl(fd, TIOCSCTTY, 0); }, terminal.slave());
  for (const int fd : {terminal.slave(), agent.Must(OpenPath, std::string("/dev/tty"), O_RDWR)}) {
    ASSERT_EQ(agent.Try(Write, fd), kAllowed);
    for (const unsigned long number : {TIOCSTI, TIOCLINUX, TIOCCONS, TIOCSETD}) {
      const Verdict refused = Isolated(fmt::format("ioctl {:#x}", number));
      EXPECT_EQ(agent.Try(request, fd, number), refused);
      EXPECT_EQ(agent.Try(request, fd, number | 1UL << 32), refused);  // The kernel drops that bit.
    }
  }
  EXPECT_TRUE(IsQuiet(terminal.slave()));
}

// These give an interface an MTU of 1300.
long SetMtuByIoctl(Path name) {
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_mtu = 1300;
  return ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFMTU, &request);
}

long SetMtuByNetlink(int fd, int index) {
  const struct {
    nlmsghdr header;
    ifinfomsg link;
    rtattr attribute;
    uint32_t mtu;
  } request{{sizeof(request), RTM_SETLINK, NLM_F_REQUEST | NLM_F_ACK},
            {.ifi_index = index},
            {RTA_LENGTH(sizeof(uint32_t)), IFLA_MTU},
            1300};
  struct {
    nlmsghdr header;
    nlmsgerr outcome;
  } reply{};
  if (send(fd, &request, sizeof(request), 0) < 0 || recv(fd, &reply, sizeof(reply), 0) < 0)
    return -1;
  errno = -reply.outcome.error;
  return errno == 0 ? 0 : -1;
}

TEST_P(Root, KernelSettingsCanBeReadButNotChanged) {
  const std::string link = "capfence0";
  const std::string cgroup = "/sys/fs/cgroup/capfence-test";
  const std::string mtu = "/sys/class/net/" + link + "/mtu";
  OutputOf({"ip", "link", "add", link, "type", "dummy"});
  const Undo added({"ip", "link", "delete", link});
  Checked(MakeDirectory(cgroup), "make a cgroup");
  const Undo made({"rmdir", cgroup});

  for (const std::string& setting :
       {"/proc/sys/net/ipv4/conf/" + link + "/forwarding", fs::canonical(mtu).string(),
        cgroup + "/cgroup.procs", cgroup + "/cgroup.freeze"}) {
    const Verdict refused = OffLimits("fs:write", setting);
    const Fd opened(Checked(OpenPath(setting, O_WRONLY), "open " + setting));
    EXPECT_EQ(root->Try(OpenPath, setting, O_RDONLY), kAllowed);
    EXPECT_EQ(root->Try(OpenPath, setting, O_WRONLY), refused);
    EXPECT_EQ(root->Try(Write, root->Pass(opened.get())), refused);
    EXPECT_EQ(root->Try(OpenUp, setting), refused);
  }
  EXPECT_EQ(root->Try(MakeDirectory, cgroup + "/inner"), OffLimits("fs:write", cgroup + "/inner"));
  EXPECT_EQ(root->Try([](Path path) { return rmdir(path.c_str()); }, cgroup),
            OffLimits("fs:write", cgroup));

  const int index = std::stoi(Checked(ReadFile("/sys/class/net/" + link + "/ifindex")));
  const Fd privileged(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
  for (const int fd :
       {root->Must(socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE), root->Pass(privileged.get())}) {
    EXPECT_EQ(root->Try(SetMtuByNetlink, fd, index),
              Is(kNested) ? Isolated("network setting") : Unrecorded(EPERM));
  }
  EXPECT_EQ(root->Try(SetMtuByIoctl, link), Unrecorded(EPERM));
  EXPECT_EQ(Checked(ReadFile(mtu)), "1500\n");
  EXPECT_EQ(SetMtuByNetlink(privileged.get(), index), 0);
}

TEST_P(Root, TheDaemonsFoldersAreClosedUnderAnyName) {
  const std::string& parent = capfenced.directory();
  const std::string alias = work + "/alias";
  fs::create_directory(alias);
  for (const std::string& folder :
       {parent + "/state", parent + "/log", parent + "/run", capfenced.pin_dir()}) {
    std::optional<Undo> mounted;
    if (!Is(kNested)) {
      OutputOf({"mount", "--bind", folder, alias});
      mounted.emplace(Strings{"umount", alias});
    }
    const std::string inner = fs::directory_iterator(folder)->path().filename();
    if (Is(kNested))
      root->Must(
          [](Path from, Path to) {
            return mount(from.c_str(), to.c_str(), nullptr, MS_BIND | MS_REC, nullptr);
          },
          folder, alias);
    for (const std::string& path : {folder, alias}) {
      const std::string file = fs::path(path) / inner;
      // A record has the name outside, except on a file system that no grant can open.
      const std::string named = Is(kNested) && folder != capfenced.pin_dir() ? folder : path;
      EXPECT_EQ(root->Try(OpenPath, path, O_RDONLY), OffLimits("fs:read", named));
      EXPECT_EQ(root->Try(OpenUp, path), OffLimits("fs:write", named));
      EXPECT_EQ(root->Try(MakeDirectory, path + "/new"), OffLimits("fs:write", named + "/new"));
      const Verdict refused = OffLimits("fs:write", (fs::path(named) / inner).native());
      EXPECT_EQ(root->Try(Remove, file), refused);
      EXPECT_EQ(root->Try(Move, file, file + "2"), refused);
      EXPECT_TRUE(fs::exists(fs::path(folder) / inner));
    }
  }
  const std::string log = parent + "/log/audit.jsonl";
  const std::string tasks = capfenced.pin_dir() + "/tasks";
  EXPECT_EQ(root->Try(OpenPath, tasks, O_RDONLY), OffLimits("fs:read", tasks));
  EXPECT_EQ(root->Try(OpenPath, log, O_RDONLY), OffLimits("fs:read", log));
  EXPECT_EQ(root->Try(OpenPath, log, O_WRONLY | O_TRUNC), OffLimits("fs:write", log));
  EXPECT_EQ(root->Try(Link, log, work + "/log"), OffLimits("fs:write", log));
  EXPECT_FALSE(fs::is_empty(log));
}

TEST_P(Root, NorCanTheyBeMovedAway) {
  const std::string& parent = capfenced.directory();
  const auto exchange = [](Path one, Path other) {
    return renameat2(AT_FDCWD, one.c_str(), AT_FDCWD, other.c_str(), RENAME_EXCHANGE);
  };
  for (const std::string& folder : {parent, parent + "/state", capfenced.pin_dir()}) {
    ASSERT_EQ(root->Try(Move, folder, folder + "2"), OffLimits("fs:write", folder));
  }
  ASSERT_EQ(root->Try(exchange, work, parent), OffLimits("fs:write", parent));
  EXPECT_EQ(root->Try(Move, work, work + "2"), kAllowed);
}

}  // namespace
}  // namespace capfence::test
