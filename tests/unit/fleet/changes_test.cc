// Rolls, delegations and revocations across hosts.
#include "tests/unit/fleet/site.h"

namespace capfence::fleet {
namespace {

using Changes = Site;

std::string FactOf(const Error& error, std::string_view name) {
  const auto fact = std::ranges::find(error.facts, name, &Fact::name);
  return fact != error.facts.end() ? std::get<std::string>(fact->value) : "";
}

TEST_F(Changes, AnApplyOnOneHostRollsThemAll) {
  const CapabilityId far = b.Mint(Class::kNetConnect, {"10.0.0.1"});
  const PublishedEpoch applied = Apply(a, ConnectOnlyTo("127.0.0.1"));
  EXPECT_EQ(b.State(far), "out_of_policy");
  EXPECT_EQ(applied.affected.hosts, (Texts{"a", "b", "c"}));
  EXPECT_EQ(applied.moved, 1U);
  for (FleetHost* host : {&a, &b, &c}) EXPECT_EQ(host->EpochOf("task"), applied.epoch);
  EXPECT_EQ(CodeOf(TryPublish(b, OpenPolicy(), {.if_latest = applied.epoch - 1, .apply = true})),
            "epoch_changed");
}

TEST_F(Changes, AFilterOnAnotherHostHoldsBackAShorterList) {
  b.native().AddTask("task");
  const std::string shorter = "[syscalls]\ndeny = ['personality']\n" + OpenPolicy();
  const Result<PublishedEpoch> refused = TryPublish(a, shorter);
  ASSERT_EQ(CodeOf(refused), "filter_outdated");
  EXPECT_EQ(FactOf(refused.error(), "host"), "b");
  const PublishedEpoch kept = Must(Await(StartPublish(a, shorter, {.apply = true}, true)));
  EXPECT_EQ(b.EpochOf("task"), kept.epoch);
}

TEST_F(Changes, AppliesThatCompeteGetAnEpochEach) {
  const EpochNumber before = a.LatestEpoch();
  std::vector<Pending<PublishedEpoch>> applies;
  for (FleetHost* host : {&a, &b, &c}) applies.push_back(StartPublish(*host, OpenPolicy()));
  std::set<EpochNumber> epochs;
  for (const auto& apply : applies) epochs.insert(Must(Await(apply)).epoch);
  EXPECT_EQ(epochs, (std::set{before + 1, before + 2, before + 3}));
}

TEST_F(Changes, AnAppendWhoseReplyIsLostIsMadeOnce) {
  const Position before = a.position();
  etcd.faults["a"] = {.mute_watches = true, .lose_reply_to = R"("kind":"epoch")"};
  Apply(a);
  EXPECT_EQ(a.Metric("fleet_etcd_failures_total"), 1U);
  EXPECT_EQ(a.position(), before + 1);
}

TEST_F(Changes, AFirstBindingWaitsForOtherHostsAndIsHitlessForThoseItMoves) {
  const CapabilityId moved = a.Mint(Class::kNetConnect, {"127.0.0.0/8"});
  const CapabilityId left = b.Mint(Class::kNetConnect, {"127.0.0.0/8"});
  const EpochNumber epoch = Must(TryPublish(a, ConnectOnlyTo("127.0.0.1"), {.force = true})).epoch;
  EXPECT_EQ(b.State(left), "live");

  Pause(b);
  const Pending<Change> rebind = StartBinding(a, [&] { return a.TryRebind("task"); });
  RunFor(kLease / 5);
  EXPECT_EQ(a.fleet().Summarize().waiting_for, Texts{"b"});
  EXPECT_FALSE(rebind->has_value());
  EXPECT_EQ(a.State(moved), "live");
  Heal(b);
  Must(Await(rebind));
  EXPECT_EQ(a.EpochOf("task"), epoch);
  EXPECT_EQ(a.State(moved), "live");
  EXPECT_EQ(b.State(left), "stale_epoch");
  Must(Await(StartBinding(b, [&] { return b.TryRebind("task"); })));
  EXPECT_EQ(b.State(left), "live");
}

TEST_F(Changes, TheBoundaryIsAtTheReceiversEpoch) {
  const CapabilityId root = a.Mint(Class::kNetConnect, {"127.0.0.0/8"});
  const std::string narrow = ConnectOnlyTo("127.0.0.1", kRequiresRaw);
  b.Destroy("task");
  c.Destroy("task");
  const Result<PublishedEpoch> unforced = TryPublish(b, narrow, {});
  ASSERT_EQ(CodeOf(unforced), "force_required");
  EXPECT_EQ(FactOf(unforced.error(), "host"), "a");
  const EpochNumber epoch = Must(TryPublish(b, narrow, {.force = true})).epoch;
  Must(Await(StartBinding(b, [&] { return b.TryCreate("task"); })));
  EXPECT_EQ(a.State(root), "stale_epoch");

  EXPECT_EQ(CodeOf(TryGive(a, root, b)), "epoch_mismatch");
  EXPECT_EQ(a.native().Records("delegation_refused").at(0).at("code"), "epoch_mismatch");
  const Reminted fresh = Must(Remint(a, root, {"b", "task"}));
  EXPECT_EQ(fresh.receiver.epoch, epoch);
  EXPECT_FALSE(fresh.has_prerequisites);
  EXPECT_EQ(CodeOf(TryGive(a, root, b, {.scopes = {"10.0.0.0/8"}, .remint = true})),
            "scope_exceeds");
  EXPECT_EQ(CodeOf(TryGive(a, root, b, {.remint = true})), "prerequisite_missing");
  EXPECT_EQ(CodeOf(Await(StartGive(a, root, {"b", "nobody"}))), "not_found");
  EXPECT_EQ(CodeOf(Await(StartGive(a, root, {"nowhere", "task"}))), "not_found");
  EXPECT_TRUE(b.graph().imports().empty());

  b.Mint(Class::kNetRaw, {});
  EXPECT_EQ(b.State(Must(TryGive(a, root, b, {.remint = true}))), "live");
  EXPECT_EQ(a.native().Records("export").at(0).at("host"), "b");
  EXPECT_EQ(b.native().Records("delegate").at(0).at("from"), "a:task");
}

TEST_F(Changes, AnAnswerIsEncrypted) {
  const CapabilityId root = a.Mint();
  Must(Remint(a, root, {"b", "task"}));
  etcd.faults["a"].mute_watches = true;
  const Pending<CapabilityId> give = StartGive(a, root, {"b", "task"});
  RunUntil([&] { return !b.graph().imports().empty() && !etcd.List("/capfence/inbox/").empty(); });
  for (const Entry& entry : etcd.List("/capfence/"))
    EXPECT_THAT(entry.value, Not(HasSubstr("cf1_")));
  EXPECT_EQ(b.State(Must(Await(give))), "live");
}

TEST_F(Changes, AnAnswerThatIsTooLargeToGoWithAStatusArrives) {
  const CapabilityId root = a.Mint();
  Give(a, root, b);  // After this, "a" has no need to ask for b's clock.
  b.answer_padding = 2 * kSmallBytes;
  etcd.faults["b"].hold_request = kKeys.Inbox(a.id());  // So the first attempt times out.
  EXPECT_EQ(b.State(Give(a, root, b)), "live");
  EXPECT_TRUE(etcd.has_held());
  EXPECT_EQ(b.Metric("fleet_etcd_failures_total"), 0U) << "it went on the session's connection";
}

TEST_F(Changes, AChildExpiresNoLaterThanItsParent) {
  const CapabilityId root = a.Mint(Class::kNetConnect, {"127.0.0.1"}, std::chrono::minutes(1));
  const CapabilityId given = Must(TryGive(a, root, b, {.terms = {.ttl = std::chrono::hours(2)}}));
  const BootTime expires = a.graph().capabilities().at(root).expires;
  EXPECT_LE(b.graph().capabilities().at(given).expires, expires);
  EXPECT_GT(b.graph().capabilities().at(given).expires, expires - kSecond);
}

TEST_F(Changes, ARevokeReachesTwoHostsAwayWithoutTheHostInBetween) {
  const CapabilityId root = b.Mint();
  const CapabilityId last = Give(c, Give(b, root, c), a);
  const CapabilityId bystander = Give(b, b.Mint(), a);
  EXPECT_EQ(b.fleet().revocations().CountLive({root}), 2U);
  Pause(c);
  const AffectedHosts affected = Revoke(b, root);
  EXPECT_EQ(a.State(last), "revoked");
  EXPECT_EQ(a.State(bystander), "live");
  EXPECT_EQ(affected.hosts, Texts{"a"});
  EXPECT_EQ(affected.lapsed, Texts{"c"});
}

TEST_F(Changes, AnyHostRevokesAnExportByItsId) {
  const CapabilityId root = a.Mint();
  const CapabilityId given = Give(a, root, b);
  EXPECT_TRUE(c.fleet().revocations().IsExport(given));
  EXPECT_FALSE(c.fleet().revocations().IsExport(root));
  EXPECT_EQ(Revoke(c, given).hosts, Texts{"b"});
  EXPECT_EQ(b.State(given), "revoked");
  EXPECT_EQ(a.State(root), "live");
}

TEST_F(Changes, WhatEndsWithNoRequestToWaitForItIsRevokedAndThenForgotten) {
  const CapabilityId given = Give(a, a.Mint(), b);
  a.Destroy("task");
  EXPECT_EQ(a.fleet().revocations().EndedHere(), Ids{given});
  RunUntil([&] { return !c.fleet().revocations().IsExport(given); });
  EXPECT_EQ(b.State(given), "revoked");
}

TEST_F(Changes, NeedNoWatch) {
  for (const char* host : {"a", "b", "c"}) etcd.faults[host].mute_watches = true;
  const CapabilityId root = a.Mint();
  const CapabilityId given = Give(a, root, b);
  EXPECT_EQ(Revoke(a, root).hosts, Texts{"b"});
  EXPECT_EQ(b.State(given), "revoked");
}

TEST_F(Changes, ARevokeCoversAnOfferThatMayStillReachTheLog) {
  const CapabilityId root = a.Mint();
  etcd.faults["a"].hold_request = R"("kind":"offer")";
  StartGive(a, root, {"b", "task"});
  RunUntil([&] { return etcd.has_held(); });
  a.Stop();
  a.Start();
  Revoke(a, root);
  Pause(a);
  etcd.ReleaseHeld();
  RunFor(kLease / 2);
  EXPECT_TRUE(b.graph().imports().empty());
}

}  // namespace
}  // namespace capfence::fleet
