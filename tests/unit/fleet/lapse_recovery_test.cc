#include "fleet/lapse_recovery.h"

#include <gtest/gtest.h>

#include "tests/unit/fleet/history.h"

namespace capfence::fleet {
namespace {

// East is back after a lapse. West and north are its givers.
struct ComebackTest : testing::Test, Follower {
  ComebackTest() { Take(Enter(kNorth, "north")); }

  void Write(MemberId member, const Mark& committed, const Mark& seen) {
    statuses[member] = {++revision, Status{.member = member, .committed = committed, .seen = seen}};
  }
  void Write(MemberId member) { Write(member, ledger.head, ledger.head); }
  Comeback::Verdict JudgeAt(BootTime seconds, const Members& givers = {kWest, kNorth}) {
    now = seconds * kSecond;
    peers.NoteScan(*replica, statuses, ledger.head.position, now, now);
    comeback.NoteStatus(now);
    return comeback.Judge(*replica, peers, givers, now);
  }
  void CallRoll() {
    Take(Add(kEast, Inquiry{}));
    comeback.NoteRollCall(ledger.head, now);
  }

  Revision revision = 0;
  BootTime now = 0;
  Peers::Statuses statuses;
  Peers peers;
  Comeback comeback{10 * kSecond, 0};
};

TEST_F(ComebackTest, TheGiversOfAnExportAreThoseOfItsWholeChain) {
  Give(2, kNorth, kWest, {1});
  Give(4, kWest, kEast, {3, 2, 1});
  EXPECT_EQ(GiversOf(ledger, 2), Members{kNorth});
  EXPECT_EQ(GiversOf(ledger, 4), (Members{kWest, kNorth}));
}

TEST_F(ComebackTest, AHostWithNoGiversWaitsOnlyForWhatAStatusShows) {
  EXPECT_EQ(JudgeAt(0, {}).awaited, Members());
  Add(kWest, Poll{});
  Write(kWest);
  EXPECT_EQ(JudgeAt(100, {}).awaited, Members{kWest});
}

TEST_F(ComebackTest, ALastStatusVouchesForNothingAndCostsOnlyThatGiver) {
  for (const MemberId giver : {kWest, kNorth}) Write(giver);
  EXPECT_EQ(JudgeAt(0).awaited, (Members{kWest, kNorth}));
  Write(kWest);
  EXPECT_FALSE(JudgeAt(10).needs_roll_call);
  EXPECT_TRUE(JudgeAt(11).needs_roll_call);
  CallRoll();
  EXPECT_EQ(JudgeAt(12).awaited, Members{kWest});
  Write(kWest);
  const Comeback::Verdict verdict = JudgeAt(13);
  EXPECT_EQ(verdict.awaited, Members());
  EXPECT_EQ(verdict.silent, Members{kNorth});
}

TEST_F(ComebackTest, AGiverWithNoStatusIsSilentAndNeedsNoRollCall) {
  JudgeAt(0);
  const Comeback::Verdict verdict = JudgeAt(11);
  EXPECT_EQ(verdict.awaited, Members());
  EXPECT_EQ(verdict.silent, (Members{kWest, kNorth}));
  EXPECT_FALSE(verdict.needs_roll_call);
}

TEST_F(ComebackTest, ANewStatusThatHasNotCommittedTheRollCallDoesNotVouch) {
  const Mark before = ledger.head;
  JudgeAt(0, {kWest});
  Write(kWest);
  EXPECT_TRUE(JudgeAt(1, {kWest}).needs_roll_call);
  CallRoll();
  Write(kWest, before, ledger.head);
  EXPECT_EQ(JudgeAt(22, {kWest}).awaited, Members{kWest});
  EXPECT_EQ(JudgeAt(23, {kWest}).silent, Members{kWest});
}

TEST_F(ComebackTest, AnotherLapseOrAnotherHistoryVoidsIt) {
  History fork = Fork();
  JudgeAt(5);
  CallRoll();
  EXPECT_FALSE(comeback.IsBroken(*replica, 15 * kSecond - 1));
  EXPECT_TRUE(comeback.IsBroken(*replica, 15 * kSecond));
  fork.Add(kWest, Poll{});
  ASSERT_TRUE(ReloadFrom(fork));
  EXPECT_TRUE(comeback.IsBroken(*replica, now));
}

}  // namespace
}  // namespace capfence::fleet
