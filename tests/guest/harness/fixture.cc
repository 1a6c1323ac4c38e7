#include "tests/guest/harness/fixture.h"

#include <fnmatch.h>

#include <cstdio>
#include <cstdlib>
#include <sstream>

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

namespace {

// So that a case that is renamed does not drop out of a list unnoticed.
bool EachPatternMatches(const std::string& filter) {
  Strings names;
  const auto& all = *::testing::UnitTest::GetInstance();
  for (int i = 0; i < all.total_test_suite_count(); ++i) {
    const auto& suite = *all.GetTestSuite(i);
    for (int j = 0; j < suite.total_test_count(); ++j) {
      names.push_back(fmt::format("{}.{}", suite.name(), suite.GetTestInfo(j)->name()));
    }
  }
  std::istringstream patterns(filter.substr(0, filter.find('-')));
  for (std::string pattern; std::getline(patterns, pattern, ':');) {
    const auto matches = [&](const auto& name) {
      return !fnmatch(pattern.c_str(), name.c_str(), 0);
    };
    if (std::ranges::any_of(names, matches)) continue;
    std::fprintf(stderr, "No test matches %s.\n", pattern.c_str());
    return false;
  }
  return true;
}

}  // namespace
}  // namespace capfence::test

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  if (getenv("CAPFENCE_GUEST") == nullptr && !GTEST_FLAG_GET(list_tests)) {
    std::fprintf(stderr, "These tests change kernel settings. Run: scripts/guest %s\n", argv[0]);
    return EXIT_FAILURE;
  }
  // Those suites need boots of their own.
  if (GTEST_FLAG_GET(filter) == "*")
    GTEST_FLAG_SET(filter, "-WithoutBpfLsm.*:WithoutCx16.*:NpmAgents.*:Toolchains.*");
  if (!capfence::test::EachPatternMatches(GTEST_FLAG_GET(filter))) return EXIT_FAILURE;
  ::testing::AddGlobalTestEnvironment(new capfence::test::SharedDaemonOwner);
  const int status = RUN_ALL_TESTS();
  if (::testing::UnitTest::GetInstance()->test_to_run_count() > 0) return status;
  std::fprintf(stderr, "The filter matches no test.\n");
  return EXIT_FAILURE;
}
