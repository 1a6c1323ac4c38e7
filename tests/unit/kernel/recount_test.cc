#include <gtest/gtest.h>

#include <array>

#include "kernel/maps.h"

namespace capfence {
namespace {

// One sandbox of three tasks, in plain memory.
class Recount : public ::testing::Test {
 protected:
  static constexpr Slot kSlot = CF_PROBE_SLOT + 1;

  Recount() {
    maps.host = &host;
    maps.sandboxes = sandboxes;
    maps.accounts = accounts;
    sandboxes[kSlot].id = 1;
    sandboxes[kSlot].tasks = 3;
  }

  std::pair<int64_t, int64_t> Totals() const { return {accounts[kSlot].family_tasks, host.tasks}; }

  cf_host host{};
  std::array<cf_sandbox, kSlot + 1> sandboxes{};
  std::array<cf_account, kSlot + 1> accounts{};
  Maps maps;
};

TEST_F(Recount, CorrectsATotalThatStaysOff) {
  const Maps::Drift none;
  const Maps::Drift first = maps.Recount(&none);
  EXPECT_EQ(Totals(), (std::pair<int64_t, int64_t>(0, 0)));
  EXPECT_TRUE(maps.Recount(&first).empty());
  EXPECT_EQ(Totals(), (std::pair<int64_t, int64_t>(3, 3)));
}

TEST_F(Recount, CountsAForkOnceThoughItIsBetweenItsCounters) {
  const Maps::Drift none = maps.Recount(nullptr);
  ++sandboxes[kSlot].tasks;
  const Maps::Drift during = maps.Recount(&none);
  ++accounts[kSlot].family_tasks;
  ++host.tasks;
  EXPECT_EQ(Totals(), (std::pair<int64_t, int64_t>(4, 4)));
  EXPECT_TRUE(maps.Recount(&during).empty());
  EXPECT_EQ(Totals(), (std::pair<int64_t, int64_t>(4, 4)));
}

}  // namespace
}  // namespace capfence
