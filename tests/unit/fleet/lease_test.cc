// Renewing a lease, losing it and getting it back, and what other hosts wait for meanwhile.
#include "tests/unit/fleet/site.h"

namespace capfence::fleet {
namespace {

using Leases = Site;

TEST_F(Leases, AreRenewedFiveTimesInTheirLength) {
  const uint64_t before = StatusKeyOf(c).writes;
  RunFor(4 * kLease);
  EXPECT_THAT(StatusKeyOf(c).writes - before, testing::AnyOf(19U, 20U));
  EXPECT_EQ(c.Metric("fleet_lease_lapses_total"), 0U);
}

TEST_F(Leases, RunFromTheRequestAndNotFromTheReply) {
  etcd.faults["c"].reply_delay = kLease / 5;
  RunUntil([&, writes = StatusKeyOf(c).writes] { return StatusKeyOf(c).writes > writes; });
  const BootTime written = BootNow();
  RunUntil([&, lease = c.graph().lease()] { return c.graph().lease() > lease; });
  EXPECT_LE(c.graph().lease(), written + kLease);
}

TEST_F(Leases, OutlastALostReplyAndTwoSilentMembersOfEtcd) {
  etcd.faults["c"].lose_reply_to = kKeys.Hosts();
  RunFor(2 * kLease);
  EXPECT_EQ(c.Metric("fleet_etcd_failures_total"), 1U);
  for (const std::string& url : c.options.urls) {
    etcd.silent_members = {c.options.urls.begin(), c.options.urls.end()};
    etcd.silent_members.erase(url);
    RunFor(2 * kLease);
    EXPECT_EQ(c.fleet().Summarize().etcd, url);
  }
  EXPECT_EQ(c.Metric("fleet_lease_lapses_total"), 0U);
}

TEST_F(Leases, ACutOffHostKeepsOnlyWhatIsItsOwnAndRecovers) {
  const CapabilityId given = Give(a, a.Mint(), c);
  const CapabilityId own = c.Mint();
  Must(c.TryCreate("heir"));
  const CapabilityId passed = Must(c.TryDelegate(given, "heir"));

  Cut(c);
  RunFor(kLease);
  EXPECT_EQ(c.State(given), "lease_lapsed");
  EXPECT_EQ(c.State(passed), "lease_lapsed");
  EXPECT_EQ(c.State(own), "live");
  EXPECT_EQ(CodeOf(c.TryCreate("new")), "lease_lapsed");
  EXPECT_THAT(DetailOf(c.TryDelegate(own, "heir")), HasSubstr("no answer in time"));
  EXPECT_EQ(DetailOf(c.TryCreate("heir/kid")), "this host is out of touch with the fleet");
  EXPECT_EQ(CodeOf(TryGive(c, own, a)), "lease_lapsed");
  EXPECT_EQ(CodeOf(TryPublish(c, OpenPolicy())), "lease_lapsed");
  EXPECT_EQ(CodeOf(TryGive(a, a.Mint(), c)), "host_unreachable");
  EXPECT_EQ(CodeOf(TryRevoke(c, own)), "ok");
  EXPECT_EQ(LeasesSeenBy(a), (Texts{"a held", "b held", "c lapsed"}));
  EXPECT_EQ(LeasesSeenBy(c), (Texts{"a unknown", "b unknown", "c lapsed"}));

  Heal(c);
  AwaitHealth();
  EXPECT_EQ(c.State(given), "live");
  EXPECT_EQ(c.State(passed), "live");
  EXPECT_EQ(c.graph().imports().size(), 1U);
  EXPECT_EQ(c.Reports(), (Texts{"lease_held", "lease_lapsed", "lease_held"}));
}

TEST_F(Leases, APrerequisiteFromAnotherHostNeedsOneToo) {
  Apply(a, ConnectOnlyTo("127.0.0.1", kRequiresRaw));
  Give(a, a.Mint(Class::kNetRaw, {}), c);
  const CapabilityId own = c.Mint();
  EXPECT_EQ(c.State(own), "live");
  Cut(c);
  RunFor(kLease);
  EXPECT_EQ(c.State(own), "prerequisite_missing");
}

TEST_F(Leases, ARevokeAndARollWaitOutADeadDaemonWhichCatchesUpBeforeItRenews) {
  const CapabilityId root = a.Mint();
  const CapabilityId given = Give(a, root, c);
  c.Stop();
  EXPECT_EQ(Revoke(a, root).lapsed, Texts{"c"});
  EXPECT_EQ(c.State(given), "lease_lapsed");
  const PublishedEpoch applied = Apply(a);
  EXPECT_EQ(applied.affected.lapsed, Texts{"c"});

  c.Start();
  RunUntil([&] { return c.HoldsLease(); });
  EXPECT_EQ(c.State(given), "revoked");
  EXPECT_EQ(c.EpochOf("task"), applied.epoch);
}

TEST_F(Leases, ARevokerWaitsForTheHoldersLeaseAndNotForItsOwn) {
  c.Stop();
  c.options.lease *= 4;
  c.Start();
  RunUntil([&] { return c.graph().lease() > BootNow() + kLease; });
  const CapabilityId root = a.Mint();
  const CapabilityId given = Give(a, root, c);
  Cut(c);
  EXPECT_EQ(Revoke(a, root).lapsed, Texts{"c"});
  EXPECT_EQ(c.State(given), "lease_lapsed");
}

TEST_F(Leases, DeletingAHoldersStatusDoesNotShortenTheWait) {
  const CapabilityId root = a.Mint();
  const CapabilityId given = Give(a, root, c);
  Cut(c);
  etcd.Delete(kKeys.Hosts(), EndOf(kKeys.Hosts()));
  EXPECT_EQ(Revoke(a, root).lapsed, Texts{"c"});
  EXPECT_EQ(c.State(given), "lease_lapsed");
}

TEST_F(Leases, ARevokeOnACutOffHostSaysSoAndIsCarriedOutLater) {
  const CapabilityId root = c.Mint();
  const CapabilityId given = Give(c, root, b);
  Cut(c);
  EXPECT_EQ(CodeOf(TryRevoke(c, root)), "unconfirmed");
  EXPECT_EQ(c.State(root), "revoked");
  EXPECT_EQ(c.fleet().Summarize().unconfirmed, 1U);
  EXPECT_EQ(b.State(given), "live");

  Heal(c);
  RunUntil([&] { return c.fleet().Summarize().unconfirmed == 0; });
  EXPECT_EQ(b.State(given), "revoked");
}

TEST_F(Leases, AfterALapseOnlyWhatASilentGiverGaveEnds) {
  const CapabilityId from_a = Give(a, a.Mint(), c);
  const CapabilityId from_b = Give(b, b.Mint(), c);
  const CapabilityId through_b = Give(a, Give(b, b.Mint(), a), c);
  Cut(c);
  RunFor(kLease);
  b.Stop();
  Heal(c);
  RunUntil([&] { return c.Problem().starts_with("back in touch, and waiting to hear from"); });
  RunUntil([&] { return c.HoldsLease(); });
  EXPECT_EQ(c.State(from_a), "live");
  EXPECT_EQ(c.State(from_b), "revoked");
  EXPECT_EQ(c.State(through_b), "revoked");
  EXPECT_THAT(c.Reports(), Contains("giver_silent b"));
}

TEST_F(Leases, AHostThatCannotCommitAnEpochSaysWhyAndLapsesUntilItCan) {
  namespace fs = std::filesystem;
  const ScratchDir dir;
  const std::string link = dir / "link";
  fs::create_symlink(dir / "target", link);
  Pause(c);
  const std::string rules =
      fmt::format("classes.'unix:connect' = {{allow = ['/'], deny = ['{}']}}", link);
  const Pending<PublishedEpoch> apply = StartPublish(a, rules, {.apply = true, .force = true});
  RunUntil([&] { return b.LatestEpoch() > c.LatestEpoch(); });
  fs::remove(link);
  fs::create_symlink(link, link);
  Heal(c);
  const PublishedEpoch applied = Must(Await(apply));
  EXPECT_EQ(applied.affected.lapsed, Texts{"c"});
  EXPECT_FALSE(c.HoldsLease());
  EXPECT_THAT(c.Problem(), HasSubstr(link));
  EXPECT_THAT(StatusKeyOf(c).value, HasSubstr(link));
  EXPECT_LT(c.EpochOf("task"), applied.epoch);

  fs::remove(link);
  fs::create_symlink(dir / "target", link);
  RunUntil([&] { return c.HoldsLease(); });
  EXPECT_EQ(c.EpochOf("task"), applied.epoch);
}

}  // namespace
}  // namespace capfence::fleet
