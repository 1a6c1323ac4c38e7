#include "fleet/peers.h"

#include <gtest/gtest.h>

#include "tests/unit/fleet/history.h"

namespace capfence::fleet {
namespace {

constexpr BootTime kStart = 100 * kSecond;
constexpr BootTime kLapse = 11 * kSecond;  // West's lease of 10 s, with drift.
constexpr BootTime kSpan = 20 * kSecond;

struct PeersTest : testing::Test, Follower {
  // Whether west has lapsed, after a scan that finds its key at `changed`, or with 0 missing.
  bool Scan(Revision changed, BootTime asked, BootTime delay = 0) {
    Peers::Statuses statuses;
    if (changed != 0) statuses[kWest].first = changed;
    peers.NoteScan(*replica, statuses, replica->head().position, asked, asked + delay);
    return west().lapsed;
  }
  const Peers::Peer& west() const { return peers.Of(kWest); }

  Peers peers;
};

TEST_F(PeersTest, ALeaseLapsesOnceItsKeyHasKeptItsRevisionForATenthLonger) {
  EXPECT_EQ(WithDrift(10'000), kLapse);
  EXPECT_FALSE(Scan(5, kStart));
  EXPECT_FALSE(Scan(5, kStart + kLapse - 1));
  EXPECT_EQ(west().must_commit, 0);
  EXPECT_TRUE(Scan(5, kStart + kLapse));
  EXPECT_TRUE(peers.IsPast(kWest, 2));
  EXPECT_FALSE(peers.IsPast(kWest, 3));
  EXPECT_FALSE(peers.HasCommitted(kWest, 2));
}

TEST_F(PeersTest, TheWaitRunsFromTheFirstReplyToTheLastQuestion) {
  EXPECT_FALSE(Scan(5, kStart - kSecond, kSecond));
  EXPECT_FALSE(Scan(5, kStart + kLapse - 1, 60 * kSecond));
  EXPECT_EQ(west().changed_by, kStart);
}

TEST_F(PeersTest, ARenewalStartsTheWaitAnewAndLeavesTheBar) {
  Scan(5, kStart);
  EXPECT_TRUE(Scan(5, kStart + kLapse));
  Take(Add(kEast, Ending{{1}}));
  EXPECT_FALSE(Scan(6, kStart + kLapse));
  EXPECT_FALSE(Scan(6, kStart + 2 * kLapse - 1));
  EXPECT_EQ(west().must_commit, 2);
  EXPECT_TRUE(Scan(6, kStart + 2 * kLapse));
  EXPECT_EQ(west().must_commit, 3);
}

TEST_F(PeersTest, AWriteIsDatedByTheFirstReadingThatHadReachedIt) {
  peers.NoteRevision(4, kStart - kSecond, kSpan);
  peers.NoteRevision(6, kStart, kSpan);
  peers.NoteRevision(9, kStart + kSecond, kSpan);
  EXPECT_TRUE(Scan(5, kStart + kLapse));
  EXPECT_EQ(west().changed_by, kStart);
  EXPECT_FALSE(Scan(9, kStart + kLapse));
  EXPECT_EQ(west().changed_by, kStart + kSecond);
  EXPECT_FALSE(Scan(10, kStart + kLapse));
  EXPECT_EQ(west().changed_by, kStart + kLapse);
}

TEST_F(PeersTest, AMissingKeyNeverLapses) {
  Scan(5, kStart);
  EXPECT_FALSE(Scan(0, kStart + kLapse));
  EXPECT_FALSE(Scan(0, kStart + 100 * kLapse));
  EXPECT_EQ(west().must_commit, 0);
}

TEST_F(PeersTest, ForgettingRevisionsStartsEveryWaitAnew) {
  peers.NoteRevision(5, kStart, kSpan);
  EXPECT_TRUE(Scan(5, kStart + kLapse));
  peers.ForgetRevisions();
  EXPECT_FALSE(west().lapsed);
  EXPECT_FALSE(Scan(5, kStart + kLapse));
  EXPECT_FALSE(Scan(5, kStart + 2 * kLapse - 1));
  EXPECT_TRUE(Scan(5, kStart + 2 * kLapse));
}

TEST_F(PeersTest, SoDoesARevisionThatFalls) {
  peers.NoteRevision(9, kStart, kSpan);
  Scan(5, kStart);
  peers.NoteRevision(8, kStart + kLapse, kSpan);
  EXPECT_FALSE(Scan(5, kStart + kLapse));
  EXPECT_EQ(west().changed_by, kStart + kLapse);
}

TEST_F(PeersTest, AClaimCountsOnceTheReplicaHasReachedItAndNeverFalls) {
  const Mark earlier = ledger.head;
  Add(kEast, Ending{{1}});
  peers.NoteScan(*replica, {{kWest, {5, Status{kWest, ledger.head}}}}, 2, kStart, kStart);
  peers.CheckClaims(*replica);
  EXPECT_EQ(west().committed, 0);
  Take(records.back());
  peers.CheckClaims(*replica);
  EXPECT_EQ(west().committed, 3);
  peers.NoteClaim(*replica, kWest, earlier);
  EXPECT_EQ(west().committed, 3);
}

TEST_F(PeersTest, AClaimOnAnotherHistoryDoesNotCount) {
  History fork = Fork();
  fork.Add(kWest, Poll{});
  peers.NoteClaim(*replica, kWest, fork.ledger.head);
  Take(Add(kEast, Ending{{1}}));
  peers.CheckClaims(*replica);
  EXPECT_EQ(west().committed, 0);
  peers.NoteClaim(*replica, kWest, fork.ledger.head);
  EXPECT_EQ(west().committed, 0);
}

TEST_F(PeersTest, OnlyMembersAreKnown) {
  for (const MemberId member : {kWest, kNorth}) peers.NoteClaim(*replica, member, ledger.head);
  EXPECT_EQ(peers.Of(kNorth).committed, 0);
  EXPECT_EQ(west().committed, 2);
  Take(Add(kEast, Removal{kWest}));
  Scan(5, kStart);
  EXPECT_EQ(west().committed, 0);
}

TEST_F(PeersTest, ForgettingPositionsDropsClaimsAndBars) {
  peers.NoteClaim(*replica, kWest, ledger.head);
  Scan(5, kStart);
  Scan(5, kStart + kLapse);
  peers.ForgetPositions();
  EXPECT_EQ(west().committed, 0);
  EXPECT_EQ(west().must_commit, 0);
}

}  // namespace
}  // namespace capfence::fleet
