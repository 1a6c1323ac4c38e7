#include "fleet/durability_check.h"

#include <gtest/gtest.h>

#include "tests/unit/fleet/history.h"

namespace capfence::fleet {
namespace {

// East revokes, and west is the holder. No host has written a status for a lease.
struct WitnessesTest : testing::Test, Follower {
  WitnessesTest() {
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
  Witnesses Revoke(CapabilityId id) {
    Witnesses witnesses(*replica, peers, {id}, {});
    Take(Add(kEast, Ending{{id}}));
    Scan();
    return witnesses;
  }

  Revision revision = 0;
  BootTime now = 100 * kSecond;
  Peers::Statuses statuses;
  Peers peers;
};

TEST_F(WitnessesTest, AThirdHostNeedsAGiverThatHasSavedIt) {
  Take(Give(2, kNorth, kWest, {1}));
  Witnesses witnesses = Revoke(2);
  EXPECT_EQ(witnesses.Missing(), (Members{kWest, kNorth}));
  Write(kNorth, ledger.head, "disk I/O error");
  EXPECT_EQ(witnesses.Missing(), (Members{kWest, kNorth}));
  Write(kNorth, ledger.head);
  EXPECT_EQ(witnesses.Missing(), Members());
}

TEST_F(WitnessesTest, AHolderThatIsBackHasToCommitIt) {
  Take(Give(2, kNorth, kWest, {1}));
  const Mark before = ledger.head;
  Witnesses witnesses = Revoke(2);
  Write(kWest, before);
  Write(kNorth, ledger.head);
  EXPECT_EQ(witnesses.Missing(), Members{kWest});
  Write(kWest, ledger.head);
  EXPECT_EQ(witnesses.Missing(), Members());
}

TEST_F(WitnessesTest, ForgettingAnExportConfirmsNothing) {
  Take(Give(2, kNorth, kWest, {1}));
  Witnesses witnesses = Revoke(2);
  Take(Add(kEast, Removal{kWest}));
  Scan();
  EXPECT_EQ(witnesses.Missing(), Members{kWest});
  Write(kNorth, ledger.head);
  EXPECT_EQ(witnesses.Missing(), Members());
}

TEST_F(WitnessesTest, TheGiverOfARevokedAncestorDoesForTheWholeChain) {
  Take(Give(2, kEast, kNorth, {1}));
  Take(Give(3, kNorth, kWest, {2, 1}));
  EXPECT_EQ(Revoke(3).Missing(), (Members{kWest, kNorth}));
  Witnesses witnesses = Revoke(2);
  Take(Add(kEast, Ending{{}, {2}}));
  EXPECT_EQ(witnesses.Missing(), Members());
}

TEST_F(WitnessesTest, OnAFullDiskOnlyTheStateStoreIsAWitness) {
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
