// Lets a test act, or crash the code under test, at one of its Checkpoints.
#pragma once

#include <functional>
#include <string_view>

namespace capfence {

// While it lives, each Checkpoint calls `act`, except those that `act` itself passes.
class AtCheckpoints {
 public:
  explicit AtCheckpoints(std::function<void(std::string_view step)> act);
  AtCheckpoints(const AtCheckpoints&) = delete;
  AtCheckpoints& operator=(const AtCheckpoints&) = delete;
  ~AtCheckpoints();
};

// Runs `work` up to its Checkpoint number `count`, from 0, and abandons it there, as a crash would.
// Returns false if it has no more than that many.
bool CrashAt(int count, const std::function<void()>& work);

}  // namespace capfence
