// Joining a fleet, leaving it and being kept out.
#include <sys/stat.h>

#include <fstream>

#include "tests/unit/fleet/site.h"

namespace capfence::fleet {
namespace {

using Joining = Site;

TEST_F(Joining, EachHostSeesTheOthers) {
  for (FleetHost* host : {&a, &b, &c}) {
    EXPECT_TRUE(host->fleet().has_started());
    EXPECT_EQ(LeasesSeenBy(*host), (Texts{"a held", "b held", "c held"}));
    EXPECT_EQ(host->Reports(), Texts{"lease_held"});
  }
}

TEST_F(Joining, BadOptionsAreRefusedWithTheirCause) {
  const auto refusal = [&](const std::function<void(FleetOptions&)>& change) {
    FleetOptions options = a.options;
    change(options);
    return DetailOf(CheckOptions(options, a.state_dir()));
  };
  EXPECT_EQ(refusal([](FleetOptions&) {}), "no error");
  EXPECT_THAT(refusal([](FleetOptions& o) { o.urls = {"etcd:1"}; }), HasSubstr("is not http://"));
  EXPECT_THAT(refusal([](FleetOptions& o) { o.host_name = "d:e"; }), HasSubstr("bad host name"));
  EXPECT_THAT(refusal([](FleetOptions& o) { o.tls.authority = "ca"; }), HasSubstr("write https"));
  a.Stop();
  EXPECT_THAT(refusal([](FleetOptions& o) { o.urls = {}; }), HasSubstr("this host is in a fleet"));
  std::ofstream(a.options.key_file) << std::string(31, 'k');
  EXPECT_THAT(refusal([](FleetOptions&) {}), HasSubstr("has 31 bytes"));
  ASSERT_EQ(chmod(a.options.key_file.c_str(), 0640), 0);
  EXPECT_THAT(refusal([](FleetOptions&) {}), HasSubstr("must be private"));
}

TEST_F(Joining, AHostWithAnotherKeyGetsNoLeaseAndChangesNothing) {
  FleetHost& d = AddHost("d");
  std::ofstream(d.options.key_file) << std::string(32, 'x');
  const std::string head = etcd.Get(kKeys.Head());
  d.Start();
  RunFor(2 * kLease);
  EXPECT_TRUE(d.fleet().has_started());
  EXPECT_THAT(d.Problem(), HasSubstr("not written with this fleet key"));
  EXPECT_FALSE(d.HoldsLease());
  EXPECT_EQ(etcd.Get(kKeys.Head()), head);
}

TEST_F(Joining, ANameIsFreeOnlyOnceItsLeaseHasLapsed) {
  FleetHost& clone = AddHost("clone");
  clone.options.host_name = "c";
  clone.Start();
  RunFor(2 * kLease);
  EXPECT_TRUE(clone.fleet().has_started());
  EXPECT_THAT(clone.Problem(), HasSubstr("another daemon has the host name c"));
  EXPECT_EQ(CodeOf(clone.TryCreate("any")), "lease_lapsed");

  c.Stop();
  RunUntil([&] { return clone.HoldsLease(); });
  EXPECT_FALSE(c.HoldsLease());
  EXPECT_EQ(etcd.List(kKeys.Hosts()).size(), 3U);
}

TEST_F(Joining, ARebootedHostTakesItsNameBackAtOnceAndWhatItGaveEnds) {
  const CapabilityId given = Give(c, c.Mint(), b);
  const BootTime old_lease = c.graph().lease();
  c.Reboot();
  RunUntil([&] { return c.HoldsLease() && b.State(given) == "revoked"; });
  EXPECT_LT(BootNow(), old_lease);
  EXPECT_EQ(c.LatestEpoch(), a.LatestEpoch());
}

TEST_F(Joining, AHostThatHasLostItsCopyOfTheLogDoesNotStart) {
  c.Stop();
  std::filesystem::remove(c.state_dir() + "/fleet.db");
  EXPECT_THAT(DetailOf(c.TryStart()), HasSubstr("no longer says what this host gave"));
}

TEST_F(Joining, AShorterLeaseIsAnnouncedOnlyOnceTheLongerOneHasEnded) {
  const BootTime old_lease = c.graph().lease();
  c.Stop();
  c.options.lease = std::chrono::seconds(2);
  c.Start();
  RunUntil([&] { return c.Problem() == "waiting for its earlier, longer lease to end"; });
  RunUntil([&] { return !etcd.List(kKeys.Log(a.position() + 1)).empty(); });
  EXPECT_GE(BootNow(), old_lease);
  AwaitHealth();
}

TEST_F(Joining, OnlyALapsedHostIsRemovedAndWhatItGaveEnds) {
  const CapabilityId given = Give(c, c.Mint(), b);
  EXPECT_EQ(CodeOf(Remove(a, "c")), "forbidden");
  EXPECT_EQ(CodeOf(Remove(a, "a")), "forbidden");
  EXPECT_EQ(CodeOf(Remove(a, "nobody")), "not_found");
  EXPECT_EQ(b.State(given), "live");

  c.Stop();
  RunFor(2 * kLease);
  EXPECT_EQ(CodeOf(Remove(a, "c")), "ok");
  EXPECT_EQ(b.State(given), "revoked");
  EXPECT_EQ(etcd.List(kKeys.Hosts()).size(), 2U);
  EXPECT_EQ(LeasesSeenBy(b), (Texts{"a held", "b held"}));
  EXPECT_THAT(a.Reports(), Contains("host_removed c"));
}

TEST_F(Joining, AHostThatRenewsJustBeforeItsRemovalStays) {
  Cut(c);
  RunFor(2 * kLease);
  etcd.faults["a"].hold_request = R"("kind":"removal")";
  const Pending<Position> removal = StartRemove(a, "c");
  RunUntil([&] { return etcd.has_held(); });
  Heal(c);
  RunUntil([&] { return c.HoldsLease(); });
  etcd.ReleaseHeld();
  EXPECT_EQ(CodeOf(Await(removal)), "forbidden");
  EXPECT_EQ(LeasesSeenBy(b), (Texts{"a held", "b held", "c held"}));
}

TEST_F(Joining, TheFirstHostBringsItsEpoch) {
  FleetHost& first = AddHost("first");
  FleetHost& second = AddHost("second");
  first.options.prefix = second.options.prefix = "/apart/";
  first.ApplyAlone(OpenPolicy(), 7);
  for (FleetHost* host : {&first, &second}) {
    host->Start();
    RunUntil([&] { return host->HoldsLease(); });
    EXPECT_EQ(host->fleet().Summarize().epoch, 7U);
    EXPECT_EQ(host->LatestEpoch(), 7U);
  }
}

TEST_F(Joining, AHostWhoseEpochIsAheadGetsALeaseByApplyingAPolicy) {
  FleetHost& d = AddHost("d");
  d.ApplyAlone(OpenPolicy(), 7);
  d.Start();
  RunFor(kLease);
  EXPECT_THAT(d.Problem(), HasSubstr("epoch 7 is not the fleet's"));
  EXPECT_FALSE(d.HoldsLease());
  EXPECT_EQ(Apply(d).epoch, 8U);
  AwaitHealth();
  EXPECT_EQ(a.LatestEpoch(), 8U);
}

TEST_F(Joining, KeysThatOutliveAMemberAreDeleted) {
  etcd.Put(kKeys.Inbox(0xab) + "late", "");
  etcd.Put(kKeys.Host(0xab), "");
  RunUntil([&] { return etcd.List(kKeys.Host(0xab)).empty(); });
  EXPECT_TRUE(etcd.List(kKeys.Inbox(0xab)).empty());
  EXPECT_EQ(etcd.List(kKeys.Hosts()).size(), 3U);
}

}  // namespace
}  // namespace capfence::fleet
