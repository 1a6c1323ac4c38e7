// Each prints its figures, and returns whether capfence met the bar. scripts/bench describes them.
#pragma once

#include <cstddef>

#include "tests/guest/harness/daemon.h"

namespace capfence::test {

bool ReplayIncident(const Daemon& daemon, size_t sandboxes, size_t delegations);
bool Churn(const Daemon& daemon, size_t sandboxes);

bool MeasureHoldups(size_t sandboxes);  // In a guest that counts instructions.
// This one only prints figures, and starts a daemon of its own once it has measured without one.
void CompareInTheKernel(size_t sandboxes, size_t files);

void TimeFleet(size_t most_hosts, size_t rounds);

}  // namespace capfence::test
