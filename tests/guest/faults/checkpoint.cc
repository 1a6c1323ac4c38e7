// The one difference between capfenced_mortal and capfenced.
#include "base/checkpoint.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "tests/guest/faults/trigger.h"

namespace capfence {
namespace {

using test::Trigger;

Trigger* MapTrigger() {
  void* memory =
      mmap(nullptr, sizeof(Trigger), PROT_READ | PROT_WRITE, MAP_SHARED, Trigger::kFd, 0);
  if (memory == MAP_FAILED) std::abort();
  return static_cast<Trigger*>(memory);
}

}  // namespace

void Checkpoint(std::string_view step) {
  static Trigger& trigger = *MapTrigger();
  static std::atomic<bool> counting = false;
  if (trigger.remaining == 0) return;
  counting = counting || step == trigger.after.data();
  if (!counting) return;
  const bool due = step == trigger.step.data() && --trigger.remaining == 0;
  if (!due && step != trigger.at_latest.data()) return;
  if (trigger.holds) {
    counting = false;
    for (trigger.held = true; trigger.held;) usleep(1000);
    return;
  }
  step.copy(trigger.died_at.data(), trigger.died_at.size() - 1);
  std::raise(SIGKILL);
}

}  // namespace capfence
