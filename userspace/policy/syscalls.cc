#include "policy/syscalls.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <optional>

#include "base/text.h"
#include "policy/spelling.h"

namespace capfence {
namespace {

struct SyscallGroup {
  std::string_view names;
  std::string_view classes;  // If not empty, these classes decide the calls instead of the filter.
  bool needed_to_exit = false;  // Without these calls, a task could only end by a signal.
};

// The built-in allow-list. It is part of what a policy file of version 1 means, on every host of a
// fleet and in every release, so no call is added to it or taken from it.
constexpr auto kBuiltIn = std::to_array<SyscallGroup>({
    {.names = "exit exit_group restart_syscall rt_sigreturn", .needed_to_exit = true},

    {.names = "getdents getdents64 mmap pread64 preadv preadv2 read readv", .classes = "fs:read"},
    {.names = "copy_file_range open openat openat2 sendfile splice",
     .classes = "fs:read or fs:write"},
    {.names = "chmod chown creat fallocate fchmod fchmodat fchmodat2 fchown fchownat ftruncate "
              "ioctl lchown link linkat mkdir mkdirat mknod mknodat pwrite64 pwritev pwritev2 "
              "rename renameat renameat2 rmdir symlink symlinkat truncate unlink unlinkat write "
              "writev",
     .classes = "fs:write"},
    {.names = "execve execveat", .classes = "fs:exec"},
    {.names = "connect recvfrom recvmmsg recvmsg sendmmsg sendmsg sendto",
     .classes = "net:connect or unix:connect"},
    {.names = "accept accept4 bind listen", .classes = "net:bind"},
    {.names = "socket", .classes = "net:connect, net:bind, net:raw or unix:connect"},

    // Files and descriptors.
    {"access cachestat chdir close close_range dup dup2 dup3 faccessat faccessat2 fadvise64 fchdir "
     "fcntl fdatasync flock fstat fstatfs fsync futimesat getcwd lseek lstat memfd_create "
     "name_to_handle_at newfstatat pipe pipe2 readahead readlink readlinkat stat statfs statx sync "
     "sync_file_range syncfs tee umask utime utimensat utimes vmsplice"},
    // Extended attributes.
    {"fgetxattr flistxattr fremovexattr fsetxattr getxattr getxattrat lgetxattr listxattr "
     "listxattrat llistxattr lremovexattr lsetxattr removexattr removexattrat setxattr setxattrat"},
    // Sockets.
    {"getpeername getsockname getsockopt setsockopt shutdown socketpair"},
    // Waiting for events. Native AIO passes the same hooks as read and write, in the caller's task.
    {"epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
     "futex futex_requeue futex_wait futex_waitv futex_wake inotify_add_watch inotify_init "
     "inotify_init1 inotify_rm_watch io_cancel io_destroy io_getevents io_pgetevents io_setup "
     "io_submit poll ppoll pselect6 select"},
    // Memory.
    {"brk get_mempolicy madvise map_shadow_stack mbind membarrier mincore mlock mlock2 mlockall "
     "mprotect mremap mseal msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
     "remap_file_pages set_mempolicy set_mempolicy_home_node"},
    // Tasks. The filter refuses the namespace flags of clone and unshare.
    {"arch_prctl clone fork get_robust_list get_thread_area getpgid getpgrp getpid getppid "
     "getrlimit getrusage getsid gettid personality pidfd_open prctl prlimit64 rseq "
     "set_robust_list set_thread_area set_tid_address setpgid setrlimit setsid unshare vfork wait4 "
     "waitid"},
    // Scheduling.
    {"getcpu getpriority ioprio_get ioprio_set sched_get_priority_max sched_get_priority_min "
     "sched_getaffinity sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval "
     "sched_setaffinity sched_setattr sched_setparam sched_setscheduler sched_yield setpriority"},
    // Credentials.
    {"capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid "
     "setgid setgroups setregid setresgid setresuid setreuid setuid"},
    // Signals.
    {"kill pause pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo "
     "rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack signalfd signalfd4 tgkill tkill"},
    // Time.
    {"alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday nanosleep setitimer "
     "time timer_create timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create "
     "timerfd_gettime timerfd_settime times"},
    // System V IPC and debugging, which only the hooks can keep within a sandbox.
    {"kcmp msgctl msgget msgrcv msgsnd pidfd_getfd process_vm_readv process_vm_writev ptrace "
     "semctl semget semop semtimedop shmat shmctl shmdt shmget"},
    // A program's own confinement.
    {"landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp"},
    // Facts about the machine, and the calls that the kernel itself plants in a traced program.
    {"getrandom sysinfo uname uprobe uretprobe"},
});

const std::map<std::string_view, SyscallGroup>& ListedSyscalls() {
  static const auto calls = [] {
    std::map<std::string_view, SyscallGroup> groups;
    for (const SyscallGroup& group : kBuiltIn) {
      for (const std::string_view name : SplitNames(group.names)) groups.emplace(name, group);
    }
    return groups;
  }();
  return calls;
}

std::optional<std::string_view> WhyNeverAllowed(std::string_view name) {
  if (name == "clone3") {
    return "a filter cannot read its flags, so it fails with ENOSYS and programs use clone";
  }
  if (name == "io_uring_setup" || name == "io_uring_enter" || name == "io_uring_register") {
    return "io_uring's operations bypass the filter, so it always fails with ENOSYS";
  }
  if (name == "file_setattr") {
    return "its hook is given no path to judge, so it fails with ENOSYS and programs use the ioctl";
  }
  return std::nullopt;
}

Result<> CheckKnown(std::string_view name) {
  if (KnownSyscalls().contains(name)) return {};
  std::vector<std::string_view> names;
  for (const auto& call : KnownSyscalls()) names.emplace_back(call.first);
  return Fail(Code::kBadPolicy, "unknown x86-64 system call {}{}", Quote(name),
              DidYouMean(name, names));
}

}  // namespace

const SyscallSet& BuiltInSyscalls() {
  static const SyscallSet calls = [] {
    SyscallSet names;
    for (const auto& call : ListedSyscalls()) names.emplace(call.first);
    return names;
  }();
  return calls;
}

bool IsAlwaysAllowed(std::string_view name) {
  const auto listed = ListedSyscalls().find(name);
  return listed != ListedSyscalls().end() &&
         (listed->second.needed_to_exit || !listed->second.classes.empty());
}

bool IsNeverAllowed(std::string_view name) { return WhyNeverAllowed(name).has_value(); }

Result<> CheckAllowable(std::string_view name) {
  if (const auto why = WhyNeverAllowed(name)) {
    return Fail(Code::kBadPolicy, "{} cannot be allowed: {}", name, *why);
  }
  if (name == "setns") {
    return Fail(Code::kBadPolicy,
                "setns cannot be allowed: a task has every privilege in a user namespace that its "
                "uid owns");
  }
  return CheckKnown(name);
}

Result<> CheckDeniable(std::string_view name) {
  if (!IsAlwaysAllowed(name)) return CheckKnown(name);
  const SyscallGroup& call = ListedSyscalls().at(name);
  if (call.needed_to_exit) {
    return Fail(Code::kBadPolicy, "{} cannot be denied: a task could then only end by a signal",
                name);
  }
  return Fail(Code::kBadPolicy, "{} cannot be denied: capabilities decide it; narrow {} instead",
              name, call.classes);
}

std::vector<std::string> Dropped(const SyscallSet& earlier, const SyscallSet& later) {
  std::vector<std::string> dropped;
  std::ranges::set_difference(earlier, later, std::back_inserter(dropped));
  return dropped;
}

}  // namespace capfence
