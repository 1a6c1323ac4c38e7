// What the cases that race commits against calls have in common.
#pragma once

#include <sys/resource.h>

#include <optional>

#include "base/files.h"
#include "tests/guest/harness/fixture.h"
#include "tests/guest/harness/preemption.h"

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
    ASSERT_EQ(FullPreemption::Mode(), "full");
    capfenced.Apply(kOpenNetwork);
  }

  void TearDown() override { capfenced.DestroyAll(); }

  Daemon& capfenced = own_daemon.value();

 private:
  static inline std::optional<Daemon> own_daemon;
  FullPreemption preemption_;
};

// For Entry::before. The daemon then preempts a busy puppet wherever it is, also inside a hook.
inline void YieldToTheDaemon() { Checked(setpriority(PRIO_PROCESS, 0, 10), "lower the priority"); }

inline int ErrnoOf(long result) { return result < 0 ? errno : 0; }

}  // namespace capfence::test
