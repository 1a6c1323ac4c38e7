// Runs the compiled program in an interpreter, so that every call can be tried and none is made.
#include "policy/filter.h"

#include <gtest/gtest.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/syscall.h>

#include <cstring>

#include "policy/parser.h"
#include "tests/unit/policy/helpers.h"

namespace capfence {
namespace {

constexpr uint32_t kAllow = SECCOMP_RET_ALLOW;
constexpr uint32_t kEperm = SECCOMP_RET_ERRNO | EPERM;
constexpr uint32_t kEnosys = SECCOMP_RET_ERRNO | ENOSYS;
constexpr int kNumbers = 1100;

class Filter {
 public:
  explicit Filter(const SyscallSet& allowed) {
    const std::string bytes = Must(CompileFilter(allowed));
    EXPECT_EQ(bytes.size() % sizeof(sock_filter), 0U);
    program_.resize(bytes.size() / sizeof(sock_filter));
    std::memcpy(program_.data(), bytes.data(), program_.size() * sizeof(sock_filter));
  }

  const std::vector<sock_filter>& program() const { return program_; }
  size_t longest_run() const { return longest_run_; }

  uint32_t Run(int number, uint64_t argument = 0, uint32_t arch = AUDIT_ARCH_X86_64) {
    const seccomp_data call = {.nr = number, .arch = arch, .args = {argument}};
    std::array<uint32_t, sizeof(call) / 4> words{};
    std::memcpy(words.data(), &call, sizeof(call));
    uint32_t a = 0;
    for (size_t pc = 0, steps = 1;; ++pc, ++steps) {
      const sock_filter& op = program_.at(pc);
      longest_run_ = std::max(longest_run_, steps);
      if (op.code == (BPF_RET | BPF_K)) return op.k;
      if (op.code == (BPF_LD | BPF_W | BPF_ABS)) {
        a = words.at(op.k / 4);
      } else if (op.code == (BPF_ALU | BPF_AND | BPF_K)) {
        a &= op.k;
      } else {
        pc += Jump(op, a);
      }
    }
  }

 private:
  static uint32_t Jump(const sock_filter& op, uint32_t a) {
    if (op.code == (BPF_JMP | BPF_JA)) return op.k;
    if (op.code == (BPF_JMP | BPF_JEQ)) return a == op.k ? op.jt : op.jf;
    if (op.code == (BPF_JMP | BPF_JGT)) return a > op.k ? op.jt : op.jf;
    if (op.code == (BPF_JMP | BPF_JGE)) return a >= op.k ? op.jt : op.jf;
    if (op.code == (BPF_JMP | BPF_JSET)) return (a & op.k) != 0 ? op.jt : op.jf;
    throw std::runtime_error(fmt::format("unknown instruction {:#x}", op.code));
  }

  std::vector<sock_filter> program_;
  size_t longest_run_ = 0;
};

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
