// What a running daemon takes from the kernel.
#pragma once

#include <string_view>

#include "tests/guest/harness/daemon.h"

namespace capfence::test {

// In KiB. The daemon's figure leaves out the maps that it has mapped.
void PrintMemory(const Daemon& daemon, std::string_view system);
// How many instructions the verifier went through, for each program in the guest.
void PrintVerifierCounts();

}  // namespace capfence::test
