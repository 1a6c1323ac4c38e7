#pragma once

#include <functional>
#include <future>

#include "base/error.h"

namespace capfence {

// Waits until every hook that is running now has returned.
//
// The kernel waits for exactly that when a map of maps is updated. It would not wait for sleepable
// programs, so none of those reads what is reclaimed.
class GracePeriod {
 public:
  static Result<GracePeriod> Create();
  // `wait` blocks for one grace period, and returns false if it could not.
  explicit GracePeriod(std::function<bool()> wait) : wait_(std::move(wait)) {}

  // The wait takes milliseconds, on a thread of its own.
  void Start() { waiting_ = std::async(std::launch::async, wait_); }
  bool started() const { return waiting_.valid(); }
  bool HasEnded() const {
    return waiting_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }
  // Blocks if it has not ended. False if the kernel failed to wait.
  bool Finish() { return waiting_.get(); }

 private:
  std::function<bool()> wait_;
  std::future<bool> waiting_;
};

}  // namespace capfence
