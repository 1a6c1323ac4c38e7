#include "base/deadline.h"

#include <atomic>
#include <future>
#include <thread>

namespace capfence {

Result<> RunWithDeadline(std::string_view action, std::chrono::seconds timeout,
                         std::function<void()> work) {
  constexpr int kMostThreads = 64;
  static std::atomic<int> running = 0;
  if (running >= kMostThreads) {
    return Fail(Code::kIoError, "cannot {}: {} earlier calls still wait for a file system", action,
                kMostThreads);
  }
  std::packaged_task<void()> task(std::move(work));
  std::future<void> done = task.get_future();
  ++running;
  std::thread([task = std::move(task)]() mutable {
    task();
    --running;
  }).detach();
  if (done.wait_for(timeout) != std::future_status::ready) {
    return Fail(Code::kIoError, "cannot {}: its file system gave no answer in {} s", action,
                timeout.count());
  }
  done.get();
  return {};
}

}  // namespace capfence
