// Makes tasks leave the calls that they are waiting in. The kernel then starts each call again, so
// its hook judges it afresh, or ends it as a handled signal would.
#pragma once

#include <capfence/maps.h>

#include <chrono>
#include <vector>

namespace capfence {

// Returns once they have left, or at `deadline`.
void InterruptCalls(const std::vector<cf_use>& calls,
                    std::chrono::steady_clock::time_point deadline);

}  // namespace capfence
