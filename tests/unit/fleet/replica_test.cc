#include <gtest/gtest.h>

#include "tests/unit/fleet/history.h"

namespace capfence::fleet {
namespace {

struct ReplicaTest : testing::Test, Follower {
  void ExpectAtTheEndOf(const History& history) const {
    EXPECT_EQ(Encode(replica->ledger()), Encode(history.ledger));
  }
  void ExpectRefused(Signer signer) {
    EXPECT_EQ(DetailOf(TryRestart(std::move(signer))),
              path +
                  " is damaged, or is of a fleet with another key or prefix. To join afresh, run "
                  "`capfenced --unload` and delete it");
  }
  void Edit(const std::string& sql) {
    replica.reset();
    ASSERT_EQ(DetailOf(Must(Database::Open(path)).RunScript(sql)), "no error");
  }
};

TEST_F(ReplicaTest, DropsRepeatsAndWhatComesAfterAGap) {
  Give(2, kEast, kWest, {1});
  Add(kEast, Ending{{1}});
  std::vector<Position> taken;
  for (const size_t index : {0, 1, 3, 2, 2, 3, 2}) taken.push_back(Take(records[index]));
  EXPECT_EQ(taken, (std::vector<Position>{0, 0, 0, 3, 0, 4, 0}));
  ExpectAtTheEndOf(*this);
}

TEST_F(ReplicaTest, DropsForgeries) {
  const std::string text = Encode(Record{3, ledger.head.hash, kWest, 1, Removal{kEast}});
  for (const std::string& forged :
       {std::string(), text, ledger.head.hash + " " + text, SignerOf('x').Sign("record", text),
        SignerOf('k', "/other/").Sign("record", text), SignerOf().Sign("status", text)}) {
    EXPECT_EQ(Take(forged), 0) << forged;
  }
  ExpectAtTheEndOf(*this);
  EXPECT_EQ(Take(SignerOf().Sign("record", text)), 3);
}

TEST_F(ReplicaTest, DropsTheRecordsOfAFork) {
  History fork = Fork();
  const Mark shared = ledger.head;
  Take(Add(kEast, Ending{{1}}));
  EXPECT_EQ(Take(fork.Add(kWest, Poll{})), 0);
  EXPECT_FALSE(replica->Includes(fork.ledger.head));
  EXPECT_EQ(Take(fork.Add(kWest, Poll{})), 0);
  EXPECT_TRUE(replica->Includes(shared));
  EXPECT_EQ(replica->MarkAt(4), std::nullopt);
  ExpectAtTheEndOf(*this);
}

TEST_F(ReplicaTest, StopsAtAnAuthenticRecordOfANewerFormat) {
  EXPECT_EQ(DetailOf(replica->Take(SignerOf().Sign("record", R"({"version":2})"))),
            "the fleet's log has format 2, and this capfenced reads 1: upgrade it");
  ExpectAtTheEndOf(*this);
}

TEST_F(ReplicaTest, SignsTheNextRecordWithoutTakingIt) {
  const std::string signed_text = replica->SignNextRecord(7, Binding{42});
  EXPECT_EQ(signed_text,
            SignerOf().Sign("record", Encode(Record{3, ledger.head.hash, kEast, 7, Binding{42}})));
  EXPECT_EQ(replica->SignSnapshot(), Snapshot());
}

TEST_F(ReplicaTest, ReopensWhereItWasFromAJournalThatStaysBounded) {
  for (CapabilityId id = 2; id < 302; ++id) Take(Give(id, kEast, kWest, {1}));
  Restart();
  ExpectAtTheEndOf(*this);
  EXPECT_EQ(Take(records.front()), 0);
  EXPECT_EQ(Take(Add(kEast, Ending{{1}})), 303);
  replica.reset();
  // It took a snapshot at the 257th.
  EXPECT_EQ(Must(Must(fleet::Journal::Open(path)).Load()).records.size(), 303 - 257);
}

TEST_F(ReplicaTest, KnowsItsLastRenewalAfterAReboot) {
  replica->NoteRenewal(77);
  EXPECT_EQ(replica->earlier_renewal(), 0);
  Restart(0x99);
  EXPECT_EQ(replica->earlier_renewal(), 77);
  EXPECT_EQ(replica->own_entry(), nullptr);
}

TEST_F(ReplicaTest, RefusesAJournalOfAnotherKeyOrPrefix) {
  ExpectRefused(SignerOf('x'));
  ExpectRefused(SignerOf('k', "/other/"));
  Restart();
  ASSERT_EQ(DetailOf(ReloadFrom(*this)), "no error");  // That leaves a snapshot and no records.
  ExpectRefused(SignerOf('x'));
  Restart();
  ExpectAtTheEndOf(*this);
}

TEST_F(ReplicaTest, RefusesAJournalThatIsDamagedOrNewer) {
  Take(Add(kEast, Ending{{1}}));
  Edit("DELETE FROM records WHERE rowid = 1");
  ExpectRefused(SignerOf());
  Edit("PRAGMA user_version = 2");
  EXPECT_EQ(DetailOf(TryRestart()),
            path + " has schema version 2, and this capfenced reads up to 1: run a newer one");
}

TEST_F(ReplicaTest, ReloadsFromASnapshotAndTheRecordsAroundIt) {
  Give(2, kWest, kEast, {1});
  Give(4, kWest, kEast, {3});
  const std::string snapshot = Snapshot();
  Add(kWest, Ending{{1}});
  EXPECT_EQ(DetailOf(replica->Reload(snapshot, std::span(records).subspan(3), ledger.head)),
            "no error");
  EXPECT_FALSE(replica->lost_history());
  ExpectAtTheEndOf(*this);
  Restart();
  ExpectAtTheEndOf(*this);
}

TEST_F(ReplicaTest, AReloadThatFallsShortOfItsTargetChangesNothing) {
  const History before = Fork();
  Give(2, kWest, kEast, {1});
  Add(kWest, Ending{{1}});
  EXPECT_EQ(DetailOf(replica->Reload("", std::span(records).first(3), ledger.head)),
            "the fleet's log should reach position 4, but is damaged after 3");
  EXPECT_EQ(
      DetailOf(replica->Reload(SignerOf('x').Sign("snapshot", Encode(ledger)), {}, ledger.head)),
      "the fleet's log should reach position 4, but is damaged after 0");
  ExpectAtTheEndOf(before);
}

TEST_F(ReplicaTest, NeverGoesBackwardsEvenAfterARestart) {
  Take(Give(2, kWest, kEast, {1}));
  const History restored = Fork();
  Take(Add(kWest, Ending{{1}}));
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(CodeOf(ReloadFrom(restored)), "system");
    EXPECT_EQ(CodeOf(replica->Reload(restored.Snapshot(), {}, restored.ledger.head)), "system");
    ExpectAtTheEndOf(*this);
    Restart();
  }
}

TEST_F(ReplicaTest, ReportsItsLostRecordsUntilTheLogHasTheLoss) {
  Take(Give(2, kEast, kWest, {1}));
  History fork = Fork();
  Take(Add(kEast, Ending{{1}}));
  fork.Add(kWest, Poll{});
  for (int round = 0; round < 2; ++round) {
    Restart();
    ExpectAtTheEndOf(*this);
    ASSERT_EQ(DetailOf(ReloadFrom(fork)), "no error");
    EXPECT_TRUE(replica->lost_history());
    EXPECT_EQ(DetailOf(replica->Save()), "this host has yet to report lost records");
  }
  Take(fork.Add(kWest, Join{"west", 10'000, true}));
  Take(fork.Enter(kEast, "east"));
  EXPECT_TRUE(replica->lost_history());
  EXPECT_EQ(Take(fork.Add(kEast, Join{"east", 10'000, true})), 7);
  EXPECT_FALSE(replica->lost_history());
  Restart();
  ExpectAtTheEndOf(fork);
}

TEST_F(ReplicaTest, ARevocationThatItOnlyWitnessedIsALossToo) {
  Take(Give(2, kWest, kEast, {1}));
  History fork = Fork();
  Take(Add(kWest, Ending{{1}}));
  fork.Add(kWest, Poll{});
  EXPECT_TRUE(replica->Lacks(fork.ledger.head));
  ASSERT_EQ(DetailOf(ReloadFrom(fork)), "no error");
  EXPECT_TRUE(replica->lost_history());
}

TEST_F(ReplicaTest, AnotherRecordOfItsOwnAtThatPositionIsALossToo) {
  History fork = Fork();
  Take(Add(kEast, Ending{{1}}));
  fork.Add(kEast, Poll{});
  ASSERT_EQ(DetailOf(ReloadFrom(fork)), "no error");
  EXPECT_TRUE(replica->lost_history());
}

TEST_F(ReplicaTest, LeavesTheLossOfAnotherHostsRecordsToThatHost) {
  History fork = Fork();
  Take(Add(kWest, Ending{{1}}));
  fork.Enter(kNorth, "north");
  ASSERT_EQ(DetailOf(ReloadFrom(fork)), "no error");
  EXPECT_FALSE(replica->lost_history());
  ExpectAtTheEndOf(fork);
}

TEST_F(ReplicaTest, AnExportOfItsOwnThatWasForgottenAndIsBackIsALoss) {
  Take(Enter(kNorth, "north"));
  Take(Give(2, kEast, kWest, {1}));
  History fork = Fork();
  Take(Add(kNorth, Removal{kWest}));
  fork.Add(kWest, Inquiry{});
  ASSERT_EQ(DetailOf(ReloadFrom(fork)), "no error");
  EXPECT_TRUE(replica->lost_history());
}

TEST_F(ReplicaTest, APendingOfferThatHasLandedIsNoLoss) {
  ASSERT_TRUE(replica->NotePendingOffer({2, kEast, kWest, {1}}));
  Give(2, kEast, kWest, {1});
  ASSERT_EQ(DetailOf(ReloadFrom(*this)), "no error");
  EXPECT_FALSE(replica->lost_history());
  EXPECT_FALSE(replica->reset());
}

TEST_F(ReplicaTest, ARestartFindsALostExportUntilItsHolderHasHeard) {
  History fork = Fork();
  Take(Give(2, kEast, kWest, {1}));
  fork.Add(kWest, Poll{});
  ASSERT_EQ(DetailOf(ReloadFrom(fork)), "no error");
  Take(fork.Add(kEast, Join{"east", 10'000, true}));
  Restart();
  EXPECT_TRUE(IsLive(replica->ledger(), 2));
  ASSERT_EQ(DetailOf(ReloadFrom(fork)), "no error");
  EXPECT_EQ(replica->reset().value_or(Replica::Reset()).position, 4);
  replica->EndReset();
  Restart();
  ExpectAtTheEndOf(fork);
}

TEST_F(ReplicaTest, KnowsTheLeaseOfAHolderThatWasLostWithItsOwnJoin) {
  Take(Give(2, kEast, kWest, {1}));
  History other;
  for (int i = 0; i < 3; ++i) other.Enter(kNorth, "north");
  ASSERT_EQ(DetailOf(ReloadFrom(other)), "no error");
  EXPECT_EQ(replica->reset().value_or(Replica::Reset()).lost_lease_ms, 10'000);
}

TEST_F(ReplicaTest, APendingOfferOutlivesARestartAndEndsWithItsPosition) {
  const auto pending = [this] {
    Ids ids;
    for (CapabilityId id = 1; id <= 9; ++id) {
      if (replica->HasPendingOffer({id})) ids.insert(id);
    }
    return ids;
  };
  ASSERT_TRUE(replica->NotePendingOffer({3, kEast, kWest, {2, 1}}));
  Restart();
  ASSERT_TRUE(replica->NotePendingOffer({5, kEast, kWest, {4}}));
  Restart();
  EXPECT_EQ(pending(), (Ids{1, 2, 3, 4, 5}));
  Take(Add(kWest, Poll{}));
  EXPECT_EQ(pending(), Ids());
  ASSERT_TRUE(replica->NotePendingOffer({7, kEast, kWest, {6}}));
  Restart();
  EXPECT_EQ(pending(), (Ids{6, 7}));
}

TEST_F(ReplicaTest, AFullDiskHoldsUpAnOfferButNoRevocation) {
  Take(Give(2, kWest, kEast, {1}));
  Position taken = 0;
  Result<> saved;
  Result<> noted;
  {
    const FullDisk full(0);
    taken = Take(Add(kWest, Ending{{1}}));
    saved = replica->Save();
    noted = replica->NotePendingOffer({4, kEast, kWest, {3}});
  }
  EXPECT_EQ(taken, 4);
  EXPECT_EQ(replica->ledger().exports.at(2).revoked_at, 4);
  EXPECT_EQ(DetailOf(saved), fmt::format("cannot use the state store {}: disk I/O error", path));
  EXPECT_EQ(DetailOf(noted), DetailOf(saved));
  EXPECT_EQ(Take(Add(kWest, Poll{})), 5);
  Restart();
  ExpectAtTheEndOf(*this);
}

}  // namespace
}  // namespace capfence::fleet
