#include <sched.h>
#include <sys/syscall.h>

#include "policy/parser.h"
#include "tests/unit/policy/interpreter.h"

namespace capfence {
namespace {

constexpr int kNumbers = 1100;

uint32_t Expected(const SyscallSet& allowed, int number) {
  const std::string name = SyscallName(number);
  const bool absent = name == std::to_string(number) || name == "clone3";
  if (absent || name.starts_with("io_uring_")) return kEnosys;
  return allowed.contains(name) ? kAllow : kEperm;
}

void ExpectNoNamespaces(Filter& filter, int number, uint32_t otherwise) {
  constexpr uint64_t kNew = CLONE_NEWTIME | CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS |
                            CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
  for (int bit = 0; bit < 64; ++bit) {
    const uint64_t flag = uint64_t{1} << bit;
    const uint32_t expected = (flag & kNew) != 0 ? kEperm : otherwise;
    EXPECT_EQ(filter.Run(number, flag), expected) << bit;
    EXPECT_EQ(filter.Run(number, flag | ~kNew), expected) << bit;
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
    EXPECT_TRUE(op.k == kAllow || op.k == kEperm || op.k == kEnosys) << op.k;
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
  const SyscallSet newer_than_libseccomp_2_5 = {
      "cachestat",     "close_range",       "epoll_pwait2",
      "faccessat2",    "fchmodat2",         "futex_requeue",
      "futex_wait",    "futex_waitv",       "futex_wake",
      "getxattrat",    "landlock_add_rule", "landlock_create_ruleset",
      "listxattrat",   "map_shadow_stack",  "landlock_restrict_self",
      "mseal",         "openat2",           "pidfd_getfd",
      "removexattrat", "setxattrat",        "set_mempolicy_home_node",
      "uprobe",        "uretprobe"};
  for (const std::string& name : BuiltInSyscalls()) {
    EXPECT_TRUE(KnownSyscalls().contains(name) || newer_than_libseccomp_2_5.contains(name)) << name;
  }
}

TEST(FilterTest, SomeVerdictsHoldWhateverTheList) {
  Filter filter({"clone3", "io_uring_setup", "socketcall", "no_such_call"});
  for (const int number : {SYS_clone3, SYS_io_uring_setup}) EXPECT_EQ(filter.Run(number), kEnosys);
  for (const int number : {SYS_connect, SYS_sendto, SYS_socket, SYS_bind, SYS_openat, SYS_execve,
                           SYS_read, SYS_write, SYS_exit, SYS_exit_group, SYS_rt_sigreturn}) {
    EXPECT_EQ(filter.Run(number), kAllow) << SyscallName(number);
  }
}

TEST(FilterTest, NamesCalls) {
  EXPECT_EQ(SyscallName(SYS_bpf), "bpf");
  EXPECT_EQ(SyscallName(1000), "1000");
  EXPECT_EQ(SyscallName(-10060), "-10060");  // libseccomp's stand-in for socketcall.
}

}  // namespace
}  // namespace capfence
