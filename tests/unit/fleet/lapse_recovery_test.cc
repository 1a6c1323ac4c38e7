#include <gtest/gtest.h>

#include "fleet/lease.h"
#include "tests/unit/fleet/history.h"

namespace capfence::fleet {
namespace {

// East is back after a lapse. West and north are its givers.
struct LapseRecoveryTest : testing::Test, Follower {
  LapseRecoveryTest() { Take(Enter(kNorth, "north")); }

  void Write(MemberId member, const Mark& committed, const Mark& seen) {
    statuses[member] = {++revision, Status{.member = member, .committed = committed, .seen = seen}};
  }
  void Write(MemberId member) { Write(member, ledger.head, ledger.head); }
  LapseRecovery::Verdict EvaluateAt(BootTime seconds, const Members& givers = {kWest, kNorth}) {
    now = seconds * kSecond;
    peers.NoteScan(*replica, statuses, ledger.head.position, now, now);
    recovery.NoteStatus(now);
    return recovery.Evaluate(*replica, peers, givers, now);
  }
  void SendChallenge() {
    Take(Add(kEast, Inquiry{}));
    recovery.NoteChallenge(ledger.head, now);
  }

  Revision revision = 0;
  BootTime now = 0;
  Peers::Statuses statuses;
  Peers peers;
  LapseRecovery recovery{10 * kSecond, 0};
};

TEST_F(LapseRecoveryTest, TheGiversOfAnExportAreThoseOfItsWholeChain) {
  Give(2, kNorth, kWest, {1});
  Give(4, kWest, kEast, {3, 2, 1});
  EXPECT_EQ(GiversOf(ledger, 2), Members{kNorth});
  EXPECT_EQ(GiversOf(ledger, 4), (Members{kWest, kNorth}));
}

TEST_F(LapseRecoveryTest, AHostWithNoGiversWaitsOnlyForWhatAStatusShows) {
  EXPECT_EQ(EvaluateAt(0, {}).awaited, Members());
  Add(kWest, Poll{});
  Write(kWest);
  EXPECT_EQ(EvaluateAt(100, {}).awaited, Members{kWest});
}

TEST_F(LapseRecoveryTest, ALastStatusConfirmsNothingAndCostsOnlyThatGiver) {
  for (const MemberId giver : {kWest, kNorth}) Write(giver);
  EXPECT_EQ(EvaluateAt(0).awaited, (Members{kWest, kNorth}));
  Write(kWest);
  EXPECT_FALSE(EvaluateAt(10).needs_challenge);
  EXPECT_TRUE(EvaluateAt(11).needs_challenge);
  SendChallenge();
  EXPECT_EQ(EvaluateAt(12).awaited, Members{kWest});
  Write(kWest);
  const LapseRecovery::Verdict verdict = EvaluateAt(13);
  EXPECT_EQ(verdict.awaited, Members());
  EXPECT_EQ(verdict.silent, Members{kNorth});
}

TEST_F(LapseRecoveryTest, AGiverWithNoStatusIsSilentAndNeedsNoChallenge) {
  EvaluateAt(0);
  const LapseRecovery::Verdict verdict = EvaluateAt(11);
  EXPECT_EQ(verdict.awaited, Members());
  EXPECT_EQ(verdict.silent, (Members{kWest, kNorth}));
  EXPECT_FALSE(verdict.needs_challenge);
}

TEST_F(LapseRecoveryTest, ANewStatusThatHasNotCommittedTheChallengeDoesNotConfirm) {
  const Mark before = ledger.head;
  EvaluateAt(0, {kWest});
  Write(kWest);
  EXPECT_TRUE(EvaluateAt(1, {kWest}).needs_challenge);
  SendChallenge();
  Write(kWest, before, ledger.head);
  EXPECT_EQ(EvaluateAt(22, {kWest}).awaited, Members{kWest});
  EXPECT_EQ(EvaluateAt(23, {kWest}).silent, Members{kWest});
}

TEST_F(LapseRecoveryTest, AnotherLapseOrAnotherHistoryVoidsIt) {
  History fork = Fork();
  EvaluateAt(5);
  SendChallenge();
  EXPECT_FALSE(recovery.IsOutdated(*replica, 15 * kSecond - 1));
  EXPECT_TRUE(recovery.IsOutdated(*replica, 15 * kSecond));
  fork.Add(kWest, Poll{});
  ASSERT_TRUE(ReloadFrom(fork));
  EXPECT_TRUE(recovery.IsOutdated(*replica, now));
}

}  // namespace
}  // namespace capfence::fleet
