// Before 8.1, QEMU's emulator can keep a breakpoint that the kernel planted for a moment while it
// patched a function, if another CPU ran that function just then. The guest then hangs. Attaching
// or detaching a hook is such a patch, so an emulated guest does it with one CPU.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>

#include "base/files.h"
#include "tests/guest/harness/process.h"

namespace capfence::test {

inline void UseSecondCpu(bool online) {
  constexpr const char* kSwitch = "/sys/devices/system/cpu/cpu1/online";
  if (getenv("CAPFENCE_GUEST") == nullptr || access(kSwitch, F_OK) != 0) return;
  WriteFile(kSwitch, online ? "1" : "0");
}

// For a case that races, and starts no daemon meanwhile.
class TwoCpus {
 public:
  TwoCpus() {
    UseSecondCpu(true);
    if (sysconf(_SC_NPROCESSORS_ONLN) < 2) throw std::runtime_error("this case needs two CPUs");
  }
  TwoCpus(const TwoCpus&) = delete;
  TwoCpus& operator=(const TwoCpus&) = delete;
  ~TwoCpus() { EXPECT_NO_THROW(UseSecondCpu(false)); }
};

}  // namespace capfence::test
