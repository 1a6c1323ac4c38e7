#include <sched.h>
#include <seccomp.h>
#include <sys/syscall.h>

#include "policy/parser.h"
#include "tests/unit/policy/interpreter.h"

namespace capfence {
namespace {

constexpr int kNumbers = 1100;

uint32_t Expected(const SyscallSet& allowed, int number) {
  const std::string name = SyscallName(number);
  const bool absent = name == std::to_string(number) || name == "clone3" || name == "file_setattr";
  if (absent || name.starts_with("io_uring_")) return kEnosys;
  if (name == "splice") return kEinval;  // With no offset.
  if (allowed.contains(name)) return name == "tee" || name == "vmsplice" ? kEnosys : kAllow;
  return number >= 457 || number == 335 || number == 336 ? kEnosys : kEperm;
}

void ExpectNoNamespaces(Filter& filter, int number, uint32_t otherwise) {
  constexpr uint64_t kNew = CLONE_NEWTIME | CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS |
                            CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
  constexpr uint64_t kUnshareEmptyMntns = 0x100000;
  const uint64_t refused = number == SYS_clone ? kNew : kNew | kUnshareEmptyMntns;
  const uint64_t harmless = number == SYS_clone ? ~kNew
                                                : CLONE_FILES | CLONE_FS | CLONE_SIGHAND |
                                                      CLONE_SYSVSEM | CLONE_THREAD | CLONE_VM;
  for (int bit = 0; bit < 64; ++bit) {
    const uint64_t flag = uint64_t{1} << bit;
    uint32_t expected = (flag & refused) != 0 ? kEperm : otherwise;
    if (expected == kAllow && (flag & harmless) == 0) expected = kEnosys;
    EXPECT_EQ(filter.Run(number, flag), expected) << bit;
    EXPECT_EQ(filter.Run(number, flag | harmless), expected) << bit;
    EXPECT_EQ(filter.Run(number, flag | kNew), kEperm) << bit;
  }
}

void ExpectAgreement(const SyscallSet& allowed) {
  Filter filter(allowed);
  for (int number = -2; number < kNumbers; ++number) {
    ASSERT_EQ(filter.Run(number), Expected(allowed, number)) << SyscallName(number);
    ASSERT_EQ(filter.Run(number | __X32_SYSCALL_BIT), kEnosys) << number;
    ASSERT_EQ(filter.Run(number, 0, AUDIT_ARCH_I386), kEnosys) << number;
  }
  for (const int number : {SYS_clone, SYS_unshare}) {
    ExpectNoNamespaces(filter, number, Expected(allowed, number));
  }
  for (const sock_filter& op : filter.program()) {
    if (BPF_CLASS(op.code) != BPF_RET) continue;
    EXPECT_TRUE(op.k == kAllow || op.k == kEperm || op.k == kEnosys || op.k == kEinval) << op.k;
  }
  EXPECT_LE(filter.program().size(), size_t{BPF_MAXINSNS});
  EXPECT_LT(filter.longest_run(), 100U) << "the calls are not searched as a tree";
}

// The policy that allows every `stride`th call if it may, and denies the others if it may.
SyscallSet Changed(int stride, int offset) {
  std::string allow;
  std::string deny;
  for (const auto& [name, number] : KnownSyscalls()) {
    const bool wanted = number % stride == offset;
    if (wanted ? CheckAllowable(name) : CheckDeniable(name)) {
      (wanted ? allow : deny) += fmt::format("'{}',", name);
    }
  }
  return Must(ParsePolicy(fmt::format("[syscalls]\nallow = [{}]\ndeny = [{}]", allow, deny)))
      .syscalls;
}

TEST(FilterTest, AgreesWithTheBuiltInList) { ExpectAgreement(BuiltInSyscalls()); }

TEST(FilterTest, AgreesWithChangedLists) {
  ExpectAgreement(Changed(1, 0));  // All that can be allowed.
  ExpectAgreement(Changed(1, 1));  // The least that can be.
  for (int offset = 0; offset < 5; ++offset) ExpectAgreement(Changed(5, offset));
}

TEST(FilterTest, TheBuiltInListHasWhatProgramsNeedAndNothingThatRunsTheMachine) {
  Filter filter(BuiltInSyscalls());
  for (const int number : {SYS_futex, SYS_rseq, SYS_vfork, SYS_ptrace, SYS_shmget, SYS_seccomp,
                           SYS_prlimit64, SYS_memfd_create, SYS_personality}) {
    EXPECT_EQ(filter.Run(number), kAllow) << SyscallName(number);
  }
  for (const int number : {SYS_bpf,           SYS_mount,
                           SYS_umount2,       SYS_fsopen,
                           SYS_move_mount,    SYS_open_tree,
                           SYS_chroot,        SYS_pivot_root,
                           SYS_setns,         SYS_init_module,
                           SYS_finit_module,  SYS_kexec_load,
                           SYS_reboot,        SYS_swapon,
                           SYS_clock_settime, SYS_adjtimex,
                           SYS_keyctl,        SYS_perf_event_open,
                           SYS_userfaultfd,   SYS_open_by_handle_at,
                           SYS_fanotify_init, SYS_iopl,
                           SYS_ioperm,        SYS_acct,
                           SYS_quotactl,      SYS_syslog,
                           SYS_mq_open,       SYS_vhangup,
                           SYS_sethostname}) {
    EXPECT_EQ(filter.Run(number), kEperm) << SyscallName(number);
  }
}

TEST(FilterTest, EveryListedNameIsACall) {
  for (const std::string& name : BuiltInSyscalls()) {
    EXPECT_TRUE(KnownSyscalls().contains(name)) << name;
  }
}

TEST(FilterTest, TheTableAgreesWithLibseccompWhereThatKnowsACall) {
  int compared = 0;
  for (const auto& [name, number] : KnownSyscalls()) {
    const int theirs = seccomp_syscall_resolve_name_arch(SCMP_ARCH_X86_64, name.c_str());
    if (theirs < 0) continue;
    EXPECT_EQ(number, theirs) << name;
    ++compared;
  }
  EXPECT_GT(compared, 350);
}

// No libseccomp of Debian 12 or 13 knows listns, and that of Debian 12 lacks mseal.
TEST(FilterTest, DoesNotDependOnWhatLibseccompKnows) {
  constexpr int kMseal = 462;
  constexpr int kListns = 470;
  EXPECT_EQ(Filter(BuiltInSyscalls()).Run(kMseal), kAllow);
  EXPECT_EQ(Filter(BuiltInSyscalls()).Run(kListns), kEnosys);
  Filter changed(Must(ParsePolicy("syscalls = {allow = ['listns'], deny = ['mseal']}")).syscalls);
  EXPECT_EQ(changed.Run(kMseal), kEnosys);
  EXPECT_EQ(changed.Run(kListns), kAllow);
  EXPECT_EQ(SyscallName(kListns), "listns");
  EXPECT_NE(DetailOf(ParsePolicy("syscalls.allow = ['file_setattr']")).find("cannot be allowed"),
            std::string::npos);
}

TEST(FilterTest, DenyingACallOnAttributesDeniesItsNewerForm) {
  const SyscallSet calls =
      Must(ParsePolicy("syscalls = {deny = ['getxattr', 'listxattr'], allow = ['listxattrat']}"))
          .syscalls;
  EXPECT_EQ(Dropped(BuiltInSyscalls(), calls), (Texts{"getxattr", "getxattrat", "listxattr"}));
}

TEST(FilterTest, SomeVerdictsHoldWhateverTheList) {
  Filter filter(SyscallSet{"clone3", "io_uring_setup", "socketcall", "no_such_call"});
  for (const int number : {SYS_clone3, SYS_io_uring_setup}) EXPECT_EQ(filter.Run(number), kEnosys);
  for (const int number : {SYS_connect, SYS_sendto, SYS_socket, SYS_bind, SYS_openat, SYS_execve,
                           SYS_read, SYS_write, SYS_exit, SYS_exit_group, SYS_rt_sigreturn}) {
    EXPECT_EQ(filter.Run(number), kAllow) << SyscallName(number);
  }
}

TEST(FilterTest, ARuntimeGetsWhatItNeedsAndThePolicyStillHolds) {
  SyscallSet allowed = BuiltInSyscalls();
  allowed.erase("ptrace");
  Filter filter(Filter::Compiled{Must(CompileRuntimeFilter(allowed))});
  for (const int number : {SYS_setns, SYS_pivot_root, SYS_bpf})
    EXPECT_EQ(filter.Run(number), kAllow);
  for (const int number : {SYS_ptrace, SYS_init_module}) EXPECT_EQ(filter.Run(number), kEperm);
  for (const int number : {SYS_keyctl, SYS_io_uring_setup}) EXPECT_EQ(filter.Run(number), kEnosys);
}

TEST(FilterTest, NamesCalls) {
  EXPECT_EQ(SyscallName(SYS_bpf), "bpf");
  EXPECT_EQ(SyscallName(1000), "1000");
  EXPECT_EQ(SyscallName(-10060), "-10060");  // libseccomp's stand-in for socketcall.
}

}  // namespace
}  // namespace capfence
