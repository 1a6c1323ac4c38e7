#include "tests/unit/fleet/simulation.h"

#include <algorithm>
#include <atomic>
#include <ctime>
#include <random>

namespace {

constexpr uint64_t kStart = 1000 * capfence::kSecond;
constexpr uint64_t kBootDate = 1'700'000'000 * capfence::kSecond;

std::atomic<uint64_t> simulated_time = kStart;
std::mt19937 generator;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the linker chooses these names.
extern "C" int __wrap_clock_gettime(clockid_t clock, timespec* time) {
  const uint64_t now = simulated_time + (clock == CLOCK_REALTIME ? kBootDate : 0);
  *time = {static_cast<time_t>(now / capfence::kSecond),
           static_cast<long>(now % capfence::kSecond)};
  return 0;
}

extern "C" int __wrap_RAND_bytes(unsigned char* bytes, int count) {
  std::generate_n(bytes, count, std::ref(generator));
  return 1;
}

extern "C" int __wrap_RAND_priv_bytes(unsigned char* bytes, int count) {
  return __wrap_RAND_bytes(bytes, count);
}
// NOLINTEND(readability-identifier-naming)

namespace capfence::fleet {

void ResetSimulation() {
  simulated_time = kStart;
  generator.seed();
}

void AdvanceClock(BootTime span) { simulated_time += span; }

}  // namespace capfence::fleet
