#include "launch/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace capfence::launch {
namespace {

// Takes the default action for a signal, which stops or ends this process.
void RaiseWithDefaultAction(int number) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, number);
  std::ignore = std::signal(number, SIG_DFL);
  std::ignore = raise(number);
  sigprocmask(SIG_UNBLOCK, &one, nullptr);
  sigprocmask(SIG_BLOCK, &one, nullptr);
}

// Whether the child has had this signal already, or sent it. A terminal signals the whole process
// group, except that a hang-up goes only to the leader of the session.
bool ReachedTheChild(const siginfo_t& info, pid_t child) {
  if (info.si_code != SI_KERNEL) return info.si_pid == child;
  const int number = info.si_signo;
  if (number == SIGHUP || number == SIGCONT) return getsid(0) != getpid();
  return number == SIGINT || number == SIGQUIT || number == SIGTSTP || number == SIGTTIN ||
         number == SIGTTOU || number == SIGWINCH;
}

Result<std::optional<int>> Wait(pid_t child, const sigset_t& all) {
  while (true) {
    siginfo_t info{};
    if (sigwaitinfo(&all, &info) < 0) continue;
    if (info.si_signo != SIGCHLD) {
      if (!ReachedTheChild(info, child)) kill(child, info.si_signo);
      continue;
    }
    int status = 0;
    const pid_t changed = waitpid(child, &status, WNOHANG | WUNTRACED);
    if (changed < 0) return FailErrno("wait for the command");
    if (changed == 0) continue;
    if (!WIFSTOPPED(status)) return status;
    RaiseWithDefaultAction(WSTOPSIG(status));
  }
}

}  // namespace

Result<std::optional<int>> ForkAndWait(const std::vector<int>& to_close) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = fork();
  if (child < 0) return FailErrno("fork");
  if (child == 0) {
    std::ignore = std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    return std::nullopt;
  }
  for (const int fd : to_close) close(fd);
  return Wait(child, all);
}

void ExitLike(int status) {
  if (WIFEXITED(status)) _exit(WEXITSTATUS(status));
  prctl(PR_SET_DUMPABLE, 0);  // Our core dump must not replace the command's.
  RaiseWithDefaultAction(WTERMSIG(status));
  _exit(128 + WTERMSIG(status));
}

}  // namespace capfence::launch
