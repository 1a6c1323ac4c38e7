#include "controller/host/process_watcher.h"

#include <poll.h>
#include <sys/epoll.h>

#include <array>

#include "kernel/tasks.h"

namespace capfence {
namespace {

bool HasExited(const Fd& process) {
  pollfd wanted{process.get(), POLLIN};
  return poll(&wanted, 1, 0) > 0;
}

}  // namespace

Result<ProcessWatcher> ProcessWatcher::Create() {
  ProcessWatcher watcher;
  watcher.poller_.Reset(epoll_create1(EPOLL_CLOEXEC));
  if (!watcher.poller_) return FailErrno("create an epoll instance");
  return watcher;
}

Result<> ProcessWatcher::Watch(SandboxId sandbox, const ProcessId& process) {
  Fd pidfd = OpenProcess(process.pid);
  // EINVAL and ENOENT: the number now belongs to a thread.
  if (!pidfd && errno != ESRCH && errno != EINVAL && errno != ENOENT) {
    return FailErrno("watch process {}", process.pid);
  }
  // If /proc has no answer the process has exited, and the pidfd says so.
  const auto now = IdentifyProcess(process.pid);
  if (!pidfd || (now && now->start_ticks != process.start_ticks)) {
    if (!running_.contains(sandbox)) ended_.push_back(sandbox);
    return {};
  }
  epoll_event event{.events = EPOLLIN | EPOLLONESHOT, .data = {.u64 = sandbox}};
  if (epoll_ctl(poller_.get(), EPOLL_CTL_ADD, pidfd.get(), &event) != 0) {
    return FailErrno("watch process {}", process.pid);
  }
  running_.emplace(sandbox, std::move(pidfd));
  return {};
}

void ProcessWatcher::Unwatch(SandboxId sandbox) {
  running_.erase(sandbox);
  std::erase(ended_, sandbox);
}

std::vector<SandboxId> ProcessWatcher::Ended() {
  std::array<epoll_event, 64> events;
  while (!running_.empty()) {
    const int count = epoll_wait(poller_.get(), events.data(), events.size(), 0);
    if (count <= 0) break;
    for (int i = 0; i < count; ++i) {
      const SandboxId sandbox = events[i].data.u64;
      auto [at, last] = running_.equal_range(sandbox);
      if (at == last) continue;
      while (at != last) at = HasExited(at->second) ? running_.erase(at) : std::next(at);
      if (!running_.contains(sandbox)) ended_.push_back(sandbox);
    }
  }
  return ended_;
}

}  // namespace capfence
