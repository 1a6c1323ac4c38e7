#include "kernel/tasks.h"

#include <bpf/bpf.h>
#include <capfence/maps.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <map>
#include <sstream>

#include "base/files.h"

namespace capfence {
namespace {

Result<std::vector<TaggedTask>> ParseTasks(const std::string& text) {
  std::istringstream lines(text.substr(text.find('\n') + 1));
  std::vector<TaggedTask> tasks;
  TaggedTask task;
  uint64_t skipped = 0;
  while (lines >> task.pid >> task.tid >> task.sandbox >> skipped >> task.filter_epoch >>
         task.enforced) {
    if (task.sandbox != CF_PROBE_ID) tasks.push_back(task);
  }
  if (!lines.eof()) return Fail(Code::kSystem, "the kernel's list of tasks can't be read");
  return tasks;
}

}  // namespace

Fd OpenProcess(int pid) { return Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))); }

// The kernel asks for another read after a long stretch with nothing to show.
Result<std::string> ReadIterator(int link) {
  const Fd pass(bpf_iter_create(link));
  if (!pass) return FailErrno("list the tagged tasks");
  std::string bytes;
  std::array<char, 16384> block;
  for (ssize_t got = 0; (got = read(pass.get(), block.data(), block.size())) != 0;) {
    if (got < 0 && errno != EAGAIN && errno != EINTR) return FailErrno("list the tagged tasks");
    bytes.append(block.data(), std::max<ssize_t>(got, 0));
  }
  return bytes;
}

Result<std::vector<TaggedTask>> ListTasks(int lister) {
  return ReadIterator(lister).and_then(ParseTasks);
}

Result<std::vector<TaggedTask>> ListTasks(const std::string& pinned_path) {
  return ReadFile(pinned_path).and_then(ParseTasks);
}

// The tasks are listed before and after the pidfds are opened. If a pid is in both lists, its pidfd
// is of the process in the second list or of a dead one, and never of a stranger that reused the
// pid.
Result<> KillTasks(int lister, const std::function<bool(SandboxId)>& doomed) {
  CF_ASSIGN(const auto first, ListTasks(lister));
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
  CF_ASSIGN(const auto second, ListTasks(lister));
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

}  // namespace capfence
