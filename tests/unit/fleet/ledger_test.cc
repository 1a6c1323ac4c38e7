#include <gtest/gtest.h>

#include "tests/unit/fleet/history.h"

namespace capfence::fleet {
namespace {

using Positions = std::map<uint64_t, Position>;

// East's 1 went to west as 2, whose child 3 went to north as 4, and that back to east as 5.
// East's 6 went to north as 7.
struct LedgerTest : testing::Test, History {
  LedgerTest() {
    Enter(kEast, "east");
    Enter(kWest, "west");
    Enter(kNorth, "north");
    Give(2, kEast, kWest, {1});
    Give(4, kWest, kNorth, {3, 2, 1});
    Give(5, kNorth, kEast, {4, 3, 2, 1});
    Give(7, kEast, kNorth, {6});
  }

  Positions RevokedAt() const {
    Positions positions;
    for (const auto& [id, grant] : ledger.exports) positions[id] = grant.revoked_at;
    return positions;
  }
  Positions BoundAt() const {
    Positions positions;
    for (const auto& [number, epoch] : ledger.epochs) positions[number] = epoch.bound_at;
    return positions;
  }
};

TEST_F(LedgerTest, ARevocationReachesDescendantsOnEveryHost) {
  Add(kEast, Ending{{1}});
  EXPECT_EQ(RevokedAt(), (Positions{{2, 8}, {4, 8}, {5, 8}, {7, 0}}));
  EXPECT_FALSE(IsLive(ledger, 5));
  EXPECT_TRUE(IsLive(ledger, 7));
}

TEST_F(LedgerTest, ARevocationSparesAncestorsAndKeepsItsFirstPosition) {
  Add(kWest, Ending{{3}});
  EXPECT_EQ(RevokedAt(), (Positions{{2, 0}, {4, 8}, {5, 8}, {7, 0}}));
  Add(kEast, Ending{{2, 99}});
  Give(4, kWest, kNorth, {3, 2, 1});
  EXPECT_EQ(RevokedAt(), (Positions{{2, 9}, {4, 8}, {5, 8}, {7, 0}}));
}

TEST_F(LedgerTest, ForgettingAnExportRevokesItsDescendants) {
  Add(kWest, Ending{.forgotten = {2}});
  EXPECT_EQ(RevokedAt(), (Positions{{4, 8}, {5, 8}, {7, 0}}));
  EXPECT_FALSE(IsLive(ledger, 2));
}

TEST_F(LedgerTest, ARemovalRevokesWhatAHostGaveAndForgetsWhatItHeld) {
  Add(kWest, Removal{kNorth});
  EXPECT_EQ(RevokedAt(), (Positions{{2, 0}, {5, 8}}));
  EXPECT_EQ(MemberNamed(ledger, "north"), 0);
  EXPECT_EQ(NameOf(ledger, kNorth), "(removed)");
  Add(kWest, Removal{kEast});
  EXPECT_EQ(RevokedAt(), (Positions{{2, 9}}));
}

TEST_F(LedgerTest, AJoinRemovesTheEarlierHostOfItsName) {
  constexpr MemberId kRebooted = 0x99;
  Enter(kRebooted, "west");
  EXPECT_EQ(MemberNamed(ledger, "west"), kRebooted);
  EXPECT_EQ(ledger.members.size(), 3);
  EXPECT_EQ(RevokedAt(), (Positions{{4, 8}, {5, 8}, {7, 0}}));
}

TEST_F(LedgerTest, AMemberThatJoinsAgainKeepsItsExports) {
  Add(kWest, Join{"west", 5000});
  EXPECT_EQ(ledger.members.at(kWest).lease_ms, 5000);
  Enter(kWest, "south");
  EXPECT_EQ(NameOf(ledger, kWest), "south");
  EXPECT_EQ(MemberNamed(ledger, "west"), 0);
  EXPECT_EQ(RevokedAt(), (Positions{{2, 0}, {4, 0}, {5, 0}, {7, 0}}));
}

TEST_F(LedgerTest, LostHistoryRevokesEveryExport) {
  Add(kNorth, Ending{{5}});
  Add(kWest, Join{"west", 10'000, true});
  EXPECT_EQ(RevokedAt(), (Positions{{2, 9}, {4, 9}, {5, 8}, {7, 9}}));
}

TEST_F(LedgerTest, AQuestionMovesOnlyTheHeadAndItsAuthorsMark) {
  Ledger expected = ledger;
  Apply(ledger, {8, "", kWest, 88, Inquiry{kEast}}, "eighth");
  Apply(ledger, {9, "", 0x99, 99, Poll{}}, "ninth");
  expected.head = {9, "ninth"};
  expected.members.at(kWest) = {"west", 10'000, 8, 88};
  EXPECT_EQ(Encode(ledger), Encode(expected));
}

TEST_F(LedgerTest, AnEpochIsBoundOnceByItsApplyOrItsFirstBinding) {
  EXPECT_EQ(LatestEpoch(ledger), 1);
  EXPECT_EQ(LatestApplied(ledger), 1);
  Add(kEast, SharedEpoch{.number = 41, .applied = true});
  Add(kEast, SharedEpoch{.number = 42});
  EXPECT_EQ(BoundAt(), (Positions{{41, 8}, {42, 0}}));
  for (const EpochNumber number : {42, 42, 41, 43}) Add(kWest, Binding{number});
  EXPECT_EQ(BoundAt(), (Positions{{41, 8}, {42, 10}}));
  EXPECT_EQ(ledger.epochs.at(42).position, 9);
  EXPECT_EQ(LatestEpoch(ledger), 42);
  EXPECT_EQ(LatestApplied(ledger), 41);
}

TEST_F(LedgerTest, OnlyAnApplyDropsAllButTheLatest16Epochs) {
  for (EpochNumber number = 2; number <= 21; ++number) Add(kEast, SharedEpoch{number});
  EXPECT_EQ(ledger.epochs.size(), 20);
  Add(kEast, SharedEpoch{.number = 22, .applied = true});
  EXPECT_EQ(ledger.epochs.size(), 16);
  EXPECT_EQ(ledger.epochs.begin()->first, 7);
  EXPECT_EQ(LatestApplied(ledger), 22);
}

}  // namespace
}  // namespace capfence::fleet
