#include "kernel/tasks.h"

#include <sys/syscall.h>

#include <csignal>
#include <map>
#include <sstream>

#include "base/files.h"

namespace capfence {
namespace {

Fd OpenProcess(int pid) { return Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))); }

}  // namespace

Result<std::vector<TaggedTask>> ListTasks(const std::string& path) {
  CF_ASSIGN(const std::string text, ReadFile(path));
  std::istringstream lines(text.substr(text.find('\n') + 1));
  std::vector<TaggedTask> tasks;
  TaggedTask task;
  uint64_t skipped = 0;
  while (lines >> task.pid >> skipped >> task.sandbox >> skipped >> task.filter_epoch >>
         task.enforced) {
    tasks.push_back(task);
  }
  if (!lines.eof()) return Fail(Code::kSystem, "cannot read {}: it is not a list of tasks", path);
  return tasks;
}

// A pidfd that was opened between two sightings of its pid is of the second process, or a dead one.
Result<> KillTasks(const std::string& path, const std::function<bool(SandboxId)>& doomed) {
  CF_ASSIGN(const auto first, ListTasks(path));
  std::map<int, Fd> processes;
  for (const TaggedTask& task : first) {
    if (doomed(task.sandbox) && !processes.contains(task.pid)) {
      processes.emplace(task.pid, OpenProcess(task.pid));
      // Any that are left when descriptors run out are found by the next call.
      if (!processes.at(task.pid) && errno == EMFILE && processes.size() > 1) {
        processes.erase(task.pid);
        processes.erase(processes.begin());
        break;
      }
    }
  }
  if (processes.empty()) return {};
  CF_ASSIGN(const auto second, ListTasks(path));
  for (const TaggedTask& task : second) {
    const auto process = processes.find(task.pid);
    if (process == processes.end() || !doomed(task.sandbox)) continue;
    syscall(SYS_pidfd_send_signal, process->second.get(), SIGKILL, nullptr, 0);
    processes.erase(process);
  }
  return {};
}

Result<ProcessId> IdentifyProcess(int pid) {
  CF_ASSIGN(const std::string stat, ReadFile(fmt::format("/proc/{}/stat", pid)));
  // The name comes second and can hold anything. The start time is the 20th field after it.
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string skipped;
  for (int i = 0; i < 19; ++i) fields >> skipped;
  ProcessId process{pid};
  if (!(fields >> process.start_ticks)) {
    return Fail(Code::kSystem, "cannot read the start time of process {}", pid);
  }
  return process;
}

Result<Fd> WatchProcess(const ProcessId& process) {
  Fd pidfd = OpenProcess(process.pid);
  // EINVAL and ENOENT: the number now belongs to a thread.
  if (!pidfd && errno != ESRCH && errno != EINVAL && errno != ENOENT) {
    return FailErrno("watch process {}", process.pid);
  }
  // If /proc has no answer the process has exited, and the pidfd says so.
  const auto now = IdentifyProcess(process.pid);
  if (now && now->start_ticks != process.start_ticks) pidfd.Reset();
  return pidfd;
}

}  // namespace capfence
