// Decides what the daemon's main thread works on next.
#pragma once

#include <pthread.h>

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <deque>
#include <functional>
#include <mutex>

#include "base/clock.h"

namespace capfence {

// One piece of work in each round of the loop. However many clients wait, what is posted to the
// loop itself, and the ring, wait for only one of them. Any thread may call this.
class RequestQueue {
 public:
  // On the main thread.
  explicit RequestQueue(boost::asio::io_context& io) : io_(io) {
    pthread_getcpuclockid(pthread_self(), &cpu_clock_);
  }
  boost::asio::io_context& io() const { return io_; }

  void Push(std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(work));
    if (!std::exchange(scheduled_, true)) Schedule();
  }

  BootTime busy_since() const { return busy_since_; }  // kNever while it is idle.

  // The server is in the middle of a long request or reply, which may keep the main thread from
  // its CPU.
  void NoteLongTransfer() { long_transfer_at_ = BootNow(); }
  BootTime long_transfer_at() const { return long_transfer_at_; }

  // What the main thread has used, for requests and for all else.
  std::chrono::nanoseconds CpuTime() const {
    timespec used{};
    clock_gettime(cpu_clock_, &used);
    return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
  }

 private:
  void Schedule() {
    boost::asio::post(io_, [this] {
      std::unique_lock lock(mutex_);
      std::function<void()> work = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      busy_since_ = BootNow();
      std::exchange(work, nullptr)();
      busy_since_ = kNever;
      lock.lock();
      scheduled_ = !waiting_.empty();
      if (scheduled_) Schedule();
    });
  }

  boost::asio::io_context& io_;
  clockid_t cpu_clock_ = 0;
  std::mutex mutex_;
  std::deque<std::function<void()>> waiting_;
  bool scheduled_ = false;
  std::atomic<BootTime> busy_since_ = kNever;
  std::atomic<BootTime> long_transfer_at_ = 0;
};

}  // namespace capfence
