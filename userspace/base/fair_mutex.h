#pragma once

#include <mutex>

namespace capfence {

// A thread that unlocks it and locks it again goes behind one that was waiting. With a plain mutex,
// a long loop of short critical sections could keep the waiter out to the end.
class FairMutex {
 public:
  void lock() {
    const std::lock_guard in_line(next_);
    held_.lock();
  }
  void unlock() { held_.unlock(); }

 private:
  std::mutex next_;
  std::mutex held_;
};

}  // namespace capfence
