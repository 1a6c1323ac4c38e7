#pragma once

#include <future>

#include "base/error.h"
#include "base/fd.h"

namespace capfence {

// Waits until every hook that is running now has returned.
//
// The kernel waits for exactly that when a map of maps is updated. It would not wait for sleepable
// programs, so none of those reads what is reclaimed.
class GracePeriod {
 public:
  static Result<GracePeriod> Create();

  // The wait takes milliseconds, on a thread of its own.
  void Start();
  bool started() const { return wait_.valid(); }
  bool HasEnded() const;
  // Blocks if it has not ended. False if the kernel failed to wait.
  bool Finish() { return wait_.get(); }

 private:
  Fd inner_;
  Fd outer_;
  std::future<bool> wait_;  // Last, so that it is joined before the maps are closed.
};

}  // namespace capfence
