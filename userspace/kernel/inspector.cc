#include "kernel/inspector.h"

#include <bpf/bpf.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "kernel/tasks.h"

namespace capfence {
namespace {

// Detaches from a task that has stopped, and passes on any signal that it stopped for. False if it
// has not stopped yet.
bool DetachIfStopped(pid_t tid) {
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
  while (std::erase_if(seized, DetachIfStopped),
         !seized.empty() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

}  // namespace

Inspector::Inspector(const Programs& programs, Fence since)
    : programs_(programs), thread_(static_cast<uint64_t>(gettid())) {
  struct {
    cf_tag_header header;
    std::array<char, CF_TAG_BYTES - sizeof(cf_tag_header)> scratch;
  } tag{{.batch = since}};
  if (bpf_map_update_elem(programs_.MapFd("cf_inspections"), &thread_, &tag, BPF_ANY) != 0)
    error_ = errno;
}

Inspector::~Inspector() { bpf_map_delete_elem(programs_.MapFd("cf_inspections"), &thread_); }

Result<std::vector<cf_use>> Inspector::List(const char* program, uint32_t tid) const {
  if (error_ != 0) return MakeSystemFailure(error_, "inspect the tagged tasks");
  bpf_iter_link_info only;
  std::memset(&only, 0, sizeof(only));
  only.task.tid = tid;
  const bpf_link_create_opts options{
      .sz = sizeof(options), .iter_info = &only, .iter_info_len = sizeof(only)};
  const Fd link(bpf_link_create(programs_.ProgramFd(program), 0, BPF_TRACE_ITER, &options));
  if (!link) return FailErrno("inspect the tagged tasks");
  CF_ASSIGN(const std::string bytes, ReadIterator(link.get()));
  std::vector<cf_use> uses(bytes.size() / sizeof(cf_use));
  bytes.copy(reinterpret_cast<char*>(uses.data()), uses.size() * sizeof(cf_use));
  return uses;
}

Result<std::vector<cf_use>> Inspector::ListMappings(uint32_t tid) const {
  CF_ASSIGN(std::vector<cf_use> uses, List("cf_list_mappings", tid));
  if (uses.empty()) return Fail(Code::kNotFound, "thread {} has gone", tid);
  uses.erase(uses.begin());
  return uses;
}

cf_reason Inspector::Judge(const cf_use& use) const {
  const std::array<uint64_t, 2> arguments = {use.task, use.file};
  bpf_test_run_opts run{
      .sz = sizeof(run), .ctx_in = arguments.data(), .ctx_size_in = sizeof(arguments)};
  const bool ran = bpf_prog_test_run_opts(programs_.ProgramFd("cf_inspect"), &run) == 0;
  return ran ? static_cast<cf_reason>(run.retval) : CF_LIMIT;
}

// It runs on a thread of its own. When a tracing thread ends, the kernel detaches it from every
// task that is left.
void InterruptCalls(const std::vector<cf_use>& calls,
                    std::chrono::steady_clock::time_point deadline) {
  if (!calls.empty()) std::thread(Interrupt, std::cref(calls), deadline).join();
}

}  // namespace capfence
