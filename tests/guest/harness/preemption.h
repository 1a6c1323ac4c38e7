#pragma once

#include "base/files.h"
#include "tests/guest/harness/cpus.h"
#include "tests/guest/harness/fixture.h"

namespace capfence::test {

// While this lives, there are two CPUs, and the kernel can preempt a task anywhere, also inside a
// hook.
class FullPreemption {
 public:
  FullPreemption() : before_(Mode()) {
    WriteFile(kSetting, "full");
    cpus_.emplace();
  }
  ~FullPreemption() {
    cpus_.reset();
    EXPECT_NO_THROW(WriteFile(kSetting, before_));
  }

  // The file reads "none (voluntary) full".
  static std::string Mode() {
    const std::string modes = Checked(ReadFile(kSetting));
    const size_t start = modes.find('(') + 1;
    return modes.substr(start, modes.find(')') - start);
  }

 private:
  static constexpr const char* kSetting = "/sys/kernel/debug/sched/preempt";
  std::string before_;
  std::optional<TwoCpus> cpus_;
};

}  // namespace capfence::test
