// What the cases that race commits against calls have in common.
#pragma once

#include <sys/resource.h>

#include <optional>

#include "base/files.h"
#include "tests/guest/harness/fixture.h"

namespace capfence::test {

// Full preemption, and a daemon of the suite's own. Its small tables share hash chains and reuse
// slots early, and no later case has to read the flood of denials in its log.
class Races : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    own_daemon.emplace(
        Strings{"--max-sandboxes", "64", "--max-scopes", "4096", "--ring-bytes", "4096"});
  }
  static void TearDownTestSuite() { own_daemon.reset(); }

  void SetUp() override {
    ASSERT_GE(sysconf(_SC_NPROCESSORS_ONLN), 2);
    WriteFile(kPreemption, "full");
    ASSERT_EQ(Preemption(), "full");
    capfenced.Apply(kOpenNetwork);
  }

  void TearDown() override {
    WriteFile(kPreemption, preemption_before_);
    capfenced.DestroyAll();
  }

  Daemon& capfenced = own_daemon.value();

 private:
  static constexpr const char* kPreemption = "/sys/kernel/debug/sched/preempt";

  // The file reads "none (voluntary) full".
  static std::string Preemption() {
    const std::string modes = Checked(ReadFile(kPreemption));
    const size_t start = modes.find('(') + 1;
    return modes.substr(start, modes.find(')') - start);
  }

  static inline std::optional<Daemon> own_daemon;
  std::string preemption_before_ = Preemption();
};

// For Entry::before. The daemon then preempts a busy puppet wherever it is, also inside a hook.
inline void YieldToTheDaemon() { Checked(setpriority(PRIO_PROCESS, 0, 10), "lower the priority"); }

inline int ErrnoOf(long result) { return result < 0 ? errno : 0; }

}  // namespace capfence::test
