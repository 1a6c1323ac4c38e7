#include "policy/syscall_list.h"

#include <array>

#include "policy/syscall_table.h"

namespace capfence {
namespace {

struct Row {
  ListedSyscall traits;
  std::string_view names;
};

constexpr auto kRows = std::to_array<Row>({
    {{.vital = true}, "exit exit_group restart_syscall rt_sigreturn"},

    {{.classes = "fs:read"}, "getdents getdents64 mmap pread64 preadv preadv2 read readv"},
    {{.classes = "fs:read or fs:write"}, "copy_file_range open openat openat2 sendfile splice"},
    {{.classes = "fs:write"},
     "chmod chown creat fallocate fchmod fchmodat fchmodat2 fchown fchownat ftruncate ioctl lchown "
     "link linkat mkdir mkdirat mknod mknodat pwrite64 pwritev pwritev2 rename renameat renameat2 "
     "rmdir symlink symlinkat truncate unlink unlinkat write writev"},
    {{.classes = "fs:exec"}, "execve execveat"},
    {{.classes = "net:connect or unix:connect"},
     "connect recvfrom recvmmsg recvmsg sendmmsg sendmsg sendto"},
    {{.classes = "net:bind"}, "accept accept4 bind listen"},
    {{.classes = "net:connect, net:bind, net:raw or unix:connect"}, "socket"},

    // Files and descriptors.
    {{},
     "access cachestat chdir close close_range dup dup2 dup3 faccessat faccessat2 fadvise64 fchdir "
     "fcntl fdatasync flock fstat fstatfs fsync futimesat getcwd lseek lstat memfd_create "
     "name_to_handle_at newfstatat pipe pipe2 readahead readlink readlinkat stat statfs statx sync "
     "sync_file_range syncfs tee umask utime utimensat utimes vmsplice"},
    // Extended attributes.
    {{},
     "fgetxattr flistxattr fremovexattr fsetxattr getxattr getxattrat lgetxattr listxattr "
     "listxattrat llistxattr lremovexattr lsetxattr removexattr removexattrat setxattr setxattrat"},
    // Sockets.
    {{}, "getpeername getsockname getsockopt setsockopt shutdown socketpair"},
    // Waiting for events. Native AIO passes the same hooks as read and write, in the caller's task.
    {{},
     "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
     "futex futex_requeue futex_wait futex_waitv futex_wake inotify_add_watch inotify_init "
     "inotify_init1 inotify_rm_watch io_cancel io_destroy io_getevents io_pgetevents io_setup "
     "io_submit poll ppoll pselect6 select"},
    // Memory.
    {{},
     "brk get_mempolicy madvise map_shadow_stack mbind membarrier mincore mlock mlock2 mlockall "
     "mprotect mremap mseal msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
     "remap_file_pages set_mempolicy set_mempolicy_home_node"},
    // Tasks. The filter refuses the namespace flags of clone and unshare.
    {{},
     "arch_prctl clone fork get_robust_list get_thread_area getpgid getpgrp getpid getppid "
     "getrlimit getrusage getsid gettid personality pidfd_open prctl prlimit64 rseq "
     "set_robust_list set_thread_area set_tid_address setpgid setrlimit setsid unshare vfork wait4 "
     "waitid"},
    // Scheduling.
    {{},
     "getcpu getpriority ioprio_get ioprio_set sched_get_priority_max sched_get_priority_min "
     "sched_getaffinity sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval "
     "sched_setaffinity sched_setattr sched_setparam sched_setscheduler sched_yield setpriority"},
    // Credentials.
    {{},
     "capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid "
     "setgid setgroups setregid setresgid setresuid setreuid setuid"},
    // Signals.
    {{},
     "kill pause pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo "
     "rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack signalfd signalfd4 tgkill tkill"},
    // Time.
    {{},
     "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday nanosleep setitimer "
     "time timer_create timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create "
     "timerfd_gettime timerfd_settime times"},
    // System V IPC and debugging, which only the hooks can keep within a sandbox.
    {{},
     "kcmp msgctl msgget msgrcv msgsnd pidfd_getfd process_vm_readv process_vm_writev ptrace "
     "semctl semget semop semtimedop shmat shmctl shmdt shmget"},
    // A program's own confinement.
    {{}, "landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp"},
    // Facts about the machine, and the calls that the kernel itself plants in a traced program.
    {{}, "getrandom sysinfo uname uprobe uretprobe"},
});

std::map<std::string_view, ListedSyscall> SplitRows() {
  std::map<std::string_view, ListedSyscall> calls;
  for (const auto& [traits, names] : kRows) {
    for (const std::string_view name : SplitNames(names)) calls.emplace(name, traits);
  }
  return calls;
}

}  // namespace

const std::map<std::string_view, ListedSyscall>& ListedSyscalls() {
  static const auto calls = SplitRows();
  return calls;
}

}  // namespace capfence
