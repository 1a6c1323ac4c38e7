// In fleet_test the clocks stand still until a test moves them, and random numbers come from a
// fixed seed, so that a test does the same on every run. The linker's --wrap sends the code under
// test to simulation.cc for both.
#pragma once

#include "base/clock.h"

namespace capfence::fleet {

void ResetSimulation();
void AdvanceClock(BootTime span);

}  // namespace capfence::fleet
