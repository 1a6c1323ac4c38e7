// Tells capfenced_mortal where to die. It is in a file that the test and the daemon both map.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace capfence::test {

struct Trigger {
  static constexpr int kFd = 3;
  using Step = std::array<char, 16>;

  Step after{};  // Nothing counts until this step, which may itself be the one to die at.
  Step step{};
  Step at_latest{};  // For when `step` comes fewer times than expected.
  Step died_at{};
  std::atomic<uint32_t> remaining = 0;  // Occurrences of `step`. Setting it arms the trigger.
  bool holds = false;                   // In place of dying, the thread waits
  std::atomic<bool> held = false;       // until this is cleared.
};

}  // namespace capfence::test
