// The benchmarks. scripts/bench describes them.
#pragma once

#include <cstddef>

#include "tests/guest/harness/daemon.h"

namespace capfence::test {

// These print their results, and return whether capfence behaved correctly.
bool ReplayIncident(const Daemon& daemon, size_t sandboxes, size_t delegations);
bool Churn(const Daemon& daemon, size_t sandboxes);

// These only print figures. scripts/bench.d/report.py compares them with their targets.
void MeasureHoldups(size_t sandboxes);                    // In a guest that counts instructions.
void CompareInTheKernel(size_t sandboxes, size_t files);  // Likewise.
void CompareBrokers();                                    // Likewise.
void CompareTapFilters();                                 // Likewise.
void CompareContainerStarts();                            // Likewise.
void TimeFleet(size_t most_hosts, size_t rounds);

}  // namespace capfence::test
