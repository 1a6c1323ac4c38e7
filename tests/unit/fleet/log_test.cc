// What hosts make of a log that is trimmed, tampered with or restored.
#include <random>

#include "tests/unit/fleet/site.h"

namespace capfence::fleet {
namespace {

// Two of 300 KiB make a snapshot of two parts.
std::string LargePolicy(size_t kib) {
  return "#" + std::string(kib << 10, 'x') + "\n" + OpenPolicy();
}

struct Log : Site {
  // Has "a" append inquiries, which change nothing, until the log is a multiple of that long.
  void AppendUntilSnapshot() {
    const CapabilityId root = a.Mint();
    do {
      Must(Remint(a, root, {"b", "task"}));
    } while (a.position() % kRecordsPerSnapshot != 0);
    RunFor(kLease / 10);
  }
  void DeleteLogFrom(Position position) { etcd.Delete(kKeys.Log(position), EndOf(kKeys.Log())); }
};

TEST_F(Log, AHostThatMissedTheTrimmedLogReloads) {
  const CapabilityId root = a.Mint();
  const CapabilityId revoked = Give(a, root, c);
  const CapabilityId kept = Give(a, a.Mint(), c);
  Cut(c);
  Revoke(a, root);
  etcd.Put(kKeys.Parts() + "0000000000000000/000000000000", "from a host that died in an upload");
  AppendUntilSnapshot();
  Apply(a, LargePolicy(300));
  const EpochNumber epoch = Apply(a, LargePolicy(300)).epoch;
  AppendUntilSnapshot();
  EXPECT_EQ(etcd.Get(kKeys.Log(c.position() + 1)), "");
  EXPECT_EQ(etcd.List(kKeys.Log()).size(), kRecordsPerSnapshot);
  EXPECT_EQ(etcd.List(kKeys.Parts()).size(), 2U);

  Heal(c);
  RunUntil([&] { return c.HoldsLease(); });
  EXPECT_EQ(c.State(revoked), "revoked");
  EXPECT_EQ(c.State(kept), "live");
  EXPECT_EQ(c.EpochOf("task"), epoch);
}

TEST_F(Log, AHostThatFindsTheSnapshotDamagedGetsANewOne) {
  Cut(c);
  AppendUntilSnapshot();
  AppendUntilSnapshot();
  etcd.Put(etcd.List(kKeys.Parts()).at(0).key, "junk");
  Heal(c);
  RunUntil([&] { return c.Problem().find("is damaged") != std::string::npos; });
  RunUntil([&] { return c.position() == a.position(); });
  AwaitHealth();
}

TEST_F(Log, AnUploadThatIsOvertakenLeavesNoPart) {
  Apply(a, LargePolicy(300));
  Apply(a, LargePolicy(300));
  etcd.faults["a"].hold_request = kKeys.Parts();
  AppendUntilSnapshot();
  ASSERT_TRUE(etcd.has_held());
  etcd.Put(kKeys.Snapshot(), kKeys.Parts() + "0000000000000000/");  // As another upload would.
  etcd.ReleaseHeld();
  RunFor(kLease);
  EXPECT_TRUE(etcd.List(kKeys.Parts()).empty());
}

TEST_F(Log, WhatEtcdFindsTooLargeHoldsUpNoRevocation) {
  const CapabilityId first = Give(a, a.Mint(), b);
  const CapabilityId second = Give(a, a.Mint(), b);
  etcd.max_request_bytes = 140 << 10;
  Apply(a, LargePolicy(75));
  Apply(a, LargePolicy(75));
  AppendUntilSnapshot();
  EXPECT_GT(etcd.oversized_requests, 0U);
  EXPECT_EQ(Revoke(a, first).hosts, Texts{"b"});

  const Pending<PublishedEpoch> apply = StartPublish(a, LargePolicy(145));
  RunUntil([&] { return a.Metric("fleet_etcd_failures_total") > 0; });
  EXPECT_EQ(Revoke(a, second).hosts, Texts{"b"});
  EXPECT_FALSE(apply->has_value());
  EXPECT_EQ(etcd.Get(kKeys.Snapshot()), "");

  etcd.max_request_bytes = 1 << 20;
  EXPECT_EQ(CodeOf(Await(apply)), "ok");
  RunUntil([&] { return !etcd.Get(kKeys.Snapshot()).empty(); });
}

TEST_F(Log, WritingToEtcdGrantsNothing) {
  const CapabilityId root = a.Mint();
  const CapabilityId given = Give(a, root, b);
  const std::string offer = etcd.Get(kKeys.Log(a.position()));
  const std::string position = fmt::format(R"("position":{})", a.position());
  Revoke(a, root);
  RunUntil([&] { return !b.fleet().revocations().IsExport(given); });

  const Position head = b.position();
  std::string moved = offer;
  moved.replace(moved.find(position), position.size(), fmt::format(R"("position":{})", head + 1));
  for (const std::string& value : {offer, moved, std::string("junk")}) {
    etcd.Put(kKeys.Log(head + 1), value);
    RunFor(kLease / 2);
    EXPECT_EQ(b.position(), head);
  }
  Apply(a);

  etcd.Put(kKeys.Head(), "junk");
  RunFor(kLease);
  EXPECT_FALSE(c.HoldsLease());
  EXPECT_THAT(c.Problem(), HasSubstr("not written with this fleet key"));
  etcd.Delete("/capfence/", EndOf("/capfence/"));
  AwaitHealth();
  EXPECT_GT(b.position(), head);
  EXPECT_EQ(b.State(given), "revoked");
}

TEST_F(Log, AForgedAcknowledgementConfirmsNothing) {
  const CapabilityId root = a.Mint();
  Give(a, root, c);
  Cut(c);
  const Pending<AffectedHosts> revoke = StartRevoke(a, root);
  RunFor(kLease / 10);
  const std::string head = etcd.Get(kKeys.Head());
  const Message claim{c.id(), Must(Decode<Mark>(head.substr(head.find(' '))))};
  etcd.Put(kKeys.Inbox(a.id()) + "forged", head.substr(0, head.find(' ') + 1) + Encode(claim));
  EXPECT_EQ(Must(Await(revoke)).lapsed, Texts{"c"});
}

// The only hosts that know of the revocation are paused, so it is all up to "c".
TEST_F(Log, PuttingOldValuesBackRevivesNothing) {
  const CapabilityId root = a.Mint();
  const CapabilityId given = Give(a, root, c);
  Cut(c);
  std::vector<Entry> old = etcd.List(kKeys.Hosts());
  old.push_back({kKeys.Head(), etcd.Get(kKeys.Head())});
  EXPECT_EQ(Revoke(a, root).lapsed, Texts{"c"});
  Pause(a);
  Pause(b);
  DeleteLogFrom(c.position() + 1);
  for (const Entry& entry : old) etcd.Put(entry.key, entry.value);

  Heal(c);
  RunUntil([&] { return c.Problem() == "back in touch, and waiting to hear from a"; });
  EXPECT_FALSE(c.fleet().Summarize().hosts.at(0).position) << "a copy passed for a's status";
  RunFor(kLease / 2);
  EXPECT_EQ(c.State(given), "lease_lapsed");
  Heal(a);
  RunUntil([&] { return c.HoldsLease(); });
  EXPECT_EQ(c.State(given), "revoked");
}

TEST_F(Log, AnOfferFromBeforeALapseIsNotTakenUpAfterIt) {
  const CapabilityId root = a.Mint();
  Revoke(a, Give(a, a.Mint(), c));  // Now "a" has a reading of c's clock.
  RunFor(kLease);
  Cut(c);
  const std::string head = etcd.Get(kKeys.Head());
  const Position position = c.position() + 1;
  EXPECT_EQ(CodeOf(TryGive(a, root, c)), "host_unreachable");
  const std::string offer = etcd.Get(kKeys.Log(position));
  ASSERT_THAT(offer, HasSubstr(R"("kind":"offer")"));
  Revoke(a, root);
  Pause(a);
  Pause(b);
  DeleteLogFrom(position);
  etcd.Delete(kKeys.Hosts(), EndOf(kKeys.Hosts()));
  etcd.Put(kKeys.Head(), head);
  Heal(c);
  RunUntil([&] { return c.HoldsLease(); });

  etcd.Put(kKeys.Log(position), offer);
  RunUntil([&] { return c.position() >= position; });
  EXPECT_TRUE(c.graph().imports().empty());
}

// "c" never sees the revocation, and the restored etcd has never held it.
TEST_F(Log, ARestoredEtcdTakesNoHostBack) {
  const CapabilityId root = a.Mint();
  const CapabilityId given = Give(a, root, c);
  Cut(c);
  const FakeEtcd::Data backup = etcd.BackUp();
  Revoke(a, root);
  const EpochNumber epoch = Apply(a).epoch;
  const Position position = a.position();

  Pause(b);
  etcd.Restore(backup);
  RunUntil([&] { return a.Reports().back() == "log_repaired"; });
  Heal(b);
  Heal(c);
  AwaitHealth();
  EXPECT_EQ(c.State(given), "revoked");
  for (FleetHost* host : {&a, &b, &c}) {
    EXPECT_GE(host->position(), position);
    EXPECT_EQ(host->LatestEpoch(), epoch);
  }
}

// After the restore, only "a" and "d" know of the revocation, and neither can say so.
TEST_F(Log, ARestoreRevivesNothingWhoeverIsDown) {
  FleetHost& d = AddHost("d");
  d.Start();
  AwaitHealth();
  Must(d.TryCreate("task"));
  const CapabilityId root = d.Mint();
  const CapabilityId given = Give(d, root, c);
  const CapabilityId known_to_giver = Give(b, b.Mint(), c);
  const CapabilityId unknown_to_giver = Give(b, b.Mint(), c);
  const CapabilityId kept = Give(b, b.Mint(), c);
  Cut(c);
  EXPECT_EQ(Revoke(a, known_to_giver).lapsed, Texts{"c"});

  Cut(b);
  const FakeEtcd::Data backup = etcd.BackUp();
  EXPECT_EQ(DetailOf(TryRevoke(a, unknown_to_giver)), "there is no word from b, c");
  EXPECT_EQ(Revoke(d, root).lapsed, Texts{"c"});

  d.Stop();
  Pause(a);
  etcd.Restore(backup);
  Heal(b);
  Heal(c);
  RunUntil([&] { return c.HoldsLease(); });
  EXPECT_THAT(c.Reports(), Contains("giver_silent d"));
  EXPECT_EQ(c.State(given), "revoked");
  EXPECT_EQ(c.State(known_to_giver), "revoked");
  EXPECT_EQ(c.State(kept), "live");
}

TEST_F(Log, AForkThatLosesAHostsRecordEndsEveryDelegation) {
  const CapabilityId given = Give(b, b.Mint(), c);
  const FakeEtcd::Data backup = etcd.BackUp();
  Cut(b);
  Cut(c);
  StartGive(a, a.Mint(), {"b", "task"});
  RunUntil([&] { return a.position() > b.position(); });
  Cut(a);
  etcd.Restore(backup);
  Heal(b);
  Heal(c);
  RunUntil([&] { return b.Problem().empty() && c.Problem().empty(); });
  Must(Remint(b, b.Mint(), {"c", "task"}));
  EXPECT_EQ(c.State(given), "live");

  Heal(a);
  RunUntil([&] { return c.State(given) == "revoked"; });
  EXPECT_THAT(a.Reports(), Contains("history_lost"));
  AwaitHealth();
}

// The fixture checks after each step that nothing is live whose revoke has returned.
TEST_F(Log, NoRevokeIsUndoneByRandomFaults) {
  std::mt19937 random;  // With its default seed.
  const std::array ring = {&a, &b, &c};
  FakeEtcd::Data backup = etcd.BackUp();
  size_t confirmed = 0;
  for (int round = 0; round < 20; ++round) {
    const size_t first = random() % 3;
    FleetHost& giver = *ring.at(first);
    FleetHost& middle = *ring.at((first + 1) % 3);
    const CapabilityId root = giver.Mint();
    const CapabilityId given = Give(giver, root, middle);
    Give(middle, given, *ring.at((first + 2) % 3));

    FleetHost& faulty = *ring.at(random() % 3);
    if (random() % 2 == 0) backup = etcd.BackUp();
    random() % 2 == 0 ? Cut(faulty) : Pause(faulty);
    FleetHost& revoker = &faulty == &giver ? middle : giver;
    if (random() % 2 == 0) etcd.faults[revoker.name()].lose_reply_to = kKeys.Log();
    confirmed += TryRevoke(revoker, &revoker == &giver ? root : given) ? 1 : 0;
    if (random() % 2 == 0) etcd.Restore(backup);
    if (random() % 2 == 0) {
      revoker.Stop();
      Heal(faulty);
      RunFor(random() % 3 * kLease);
      revoker.Start();
    }
    for (const FleetHost& host : hosts) Heal(host);
    RunFor(kLease / 2);
    AwaitHealth();
  }
  EXPECT_GE(confirmed, 15U);
}

}  // namespace
}  // namespace capfence::fleet
