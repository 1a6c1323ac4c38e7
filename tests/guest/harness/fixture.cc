#include "tests/guest/harness/fixture.h"

#include <cstdio>
#include <cstdlib>

#include "tests/guest/harness/cpus.h"

namespace capfence::test {
namespace {

std::optional<Daemon> shared_daemon;

class SharedDaemonOwner : public ::testing::Environment {
  void SetUp() override { UseSecondCpu(false); }
  void TearDown() override { shared_daemon.reset(); }
};

}  // namespace

Daemon& SharedDaemon() {
  // A request is charged for its time, so at the default rate a slow machine would meet the limit.
  if (!shared_daemon || !shared_daemon->IsRunning())
    shared_daemon.emplace(Strings{"--agent-rate=2000"});
  return *shared_daemon;
}

void GuestTest::SetUp() {
  capfenced.Apply(kOpenNetwork);
  capfenced.TakeRecords();
}

void GuestTest::TearDown() {
  ASSERT_TRUE(capfenced.IsRunning()) << capfenced.process().Errors();
  capfenced.DestroyAll();
}

Puppet GuestTest::Start(const std::string& name, Fields options) {
  capfenced.Create(name, std::move(options));
  return {capfenced, name};
}

}  // namespace capfence::test

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  if (getenv("CAPFENCE_GUEST") == nullptr && !GTEST_FLAG_GET(list_tests)) {
    std::fprintf(stderr, "These tests change kernel settings. Run: scripts/guest %s\n", argv[0]);
    return EXIT_FAILURE;
  }
  // That suite needs a boot of its own.
  if (GTEST_FLAG_GET(filter) == "*") GTEST_FLAG_SET(filter, "-WithoutBpfLsm.*");
  ::testing::AddGlobalTestEnvironment(new capfence::test::SharedDaemonOwner);
  const int status = RUN_ALL_TESTS();
  if (::testing::UnitTest::GetInstance()->test_to_run_count() > 0) return status;
  std::fprintf(stderr, "The filter matches no test.\n");
  return EXIT_FAILURE;
}
