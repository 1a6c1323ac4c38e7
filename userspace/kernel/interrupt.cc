#include "kernel/interrupt.h"

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace capfence {
namespace {

// Detaches from a task that has stopped, and passes on any signal that it stopped for. False if it
// has not stopped yet.
bool Release(pid_t tid) {
  siginfo_t stop{};
  if (waitid(P_PID, tid, &stop, WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0) return true;
  if (stop.si_pid == 0) return false;
  const bool for_signal = stop.si_status >> 8 == 0;
  ptrace(PTRACE_DETACH, tid, nullptr, static_cast<long>(for_signal ? stop.si_status : 0));
  return true;
}

// Neither the task nor its parent sees a tracer's stop. One that can't be traced, as when it has a
// tracer already, is stopped and continued.
void Interrupt(const std::vector<cf_use>& calls, std::chrono::steady_clock::time_point deadline) {
  std::vector<pid_t> seized;
  for (const cf_use& call : calls) {
    const auto pid = static_cast<pid_t>(call.pid);
    const auto tid = static_cast<pid_t>(call.tid);
    if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) == 0) {
      ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
      seized.push_back(tid);
    } else if (tgkill(pid, tid, SIGSTOP) == 0) {
      tgkill(pid, tid, SIGCONT);
    }
  }
  while (std::erase_if(seized, Release),
         !seized.empty() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

}  // namespace

// It runs on a thread of its own. When a tracing thread ends, the kernel detaches it from every
// task that is left.
void InterruptCalls(const std::vector<cf_use>& calls,
                    std::chrono::steady_clock::time_point deadline) {
  if (!calls.empty()) std::thread(Interrupt, std::cref(calls), deadline).join();
}

}  // namespace capfence
