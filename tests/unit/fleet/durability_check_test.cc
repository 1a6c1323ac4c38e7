#include <gtest/gtest.h>

#include "fleet/revocations.h"
#include "tests/unit/fleet/history.h"

namespace capfence::fleet {
namespace {

// East revokes, and west is the holder. No host has written a status for a lease.
struct DurabilityCheckTest : testing::Test, Follower {
  DurabilityCheckTest() {
    Take(Enter(kNorth, "north"));
    statuses[kWest].first = statuses[kNorth].first = ++revision;
    Scan();
    now += 11 * kSecond;
  }

  void Scan() { peers.NoteScan(*replica, statuses, ledger.head.position, now, now); }
  void Write(MemberId member, const Mark& committed, std::string problem = "") {
    statuses[member] = {++revision, Status{member, committed, 1, std::move(problem)}};
    Scan();
  }
  DurabilityCheck Revoke(CapabilityId id) {
    DurabilityCheck durability(*replica, peers, {id}, {});
    Take(Add(kEast, Ending{{id}}));
    Scan();
    return durability;
  }

  Revision revision = 0;
  BootTime now = 100 * kSecond;
  Peers::Statuses statuses;
  Peers peers;
};

TEST_F(DurabilityCheckTest, AThirdHostNeedsAGiverThatHasSavedIt) {
  Take(Give(2, kNorth, kWest, {1}));
  DurabilityCheck durability = Revoke(2);
  EXPECT_EQ(durability.Missing(), (Members{kWest, kNorth}));
  Write(kNorth, ledger.head, "disk I/O error");
  EXPECT_EQ(durability.Missing(), (Members{kWest, kNorth}));
  Write(kNorth, ledger.head);
  EXPECT_EQ(durability.Missing(), Members());
}

TEST_F(DurabilityCheckTest, AHolderThatIsBackHasToCommitIt) {
  Take(Give(2, kNorth, kWest, {1}));
  const Mark before = ledger.head;
  DurabilityCheck durability = Revoke(2);
  Write(kWest, before);
  Write(kNorth, ledger.head);
  EXPECT_EQ(durability.Missing(), Members{kWest});
  Write(kWest, ledger.head);
  EXPECT_EQ(durability.Missing(), Members());
}

TEST_F(DurabilityCheckTest, ForgettingAnExportConfirmsNothing) {
  Take(Give(2, kNorth, kWest, {1}));
  DurabilityCheck durability = Revoke(2);
  Take(Add(kEast, Removal{kWest}));
  Scan();
  EXPECT_EQ(durability.Missing(), Members{kWest});
  Write(kNorth, ledger.head);
  EXPECT_EQ(durability.Missing(), Members());
}

TEST_F(DurabilityCheckTest, TheGiverOfARevokedAncestorDoesForTheWholeChain) {
  Take(Give(2, kEast, kNorth, {1}));
  Take(Give(3, kNorth, kWest, {2, 1}));
  EXPECT_EQ(Revoke(3).Missing(), (Members{kWest, kNorth}));
  DurabilityCheck durability = Revoke(2);
  Take(Add(kEast, Ending{{}, {2}}));
  EXPECT_EQ(durability.Missing(), Members());
}

TEST_F(DurabilityCheckTest, OnAFullDiskOnlyTheStateStoreIsDurable) {
  Take(Give(2, kEast, kWest, {1}));
  Members by_id;
  Members by_parent;
  {
    const FullDisk full(0);
    by_id = Revoke(2).Missing();
    by_parent = Revoke(1).Missing();
  }
  EXPECT_EQ(by_id, (Members{kEast, kWest}));
  EXPECT_EQ(by_parent, Members());
}

}  // namespace
}  // namespace capfence::fleet
