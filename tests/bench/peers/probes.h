// What is measured inside a confined process. In a guest that counts instructions, a nanosecond is
// one instruction.
#pragma once

#include <string_view>

#include "tests/bench/peers/rivals.h"

namespace capfence::test {

// One line for scripts/bench.d/report.py.
void PrintFigure(std::string_view work, std::string_view system, double value);

// Single calls: each figure is a median.
void MeasureCalls(const Load& load, std::string_view system, const Confine& confine);
// `git status` and a C build: the CPU time of all their processes.
void MeasurePrograms(const Load& load, std::string_view system, const Confine& confine);

// What a command and its children take, at the median of `runs`, after one that warms the caches.
double CpuTimeOf(const Strings& command, int runs);

}  // namespace capfence::test
