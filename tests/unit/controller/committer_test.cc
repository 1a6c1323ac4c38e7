#include <gmock/gmock.h>

#include "controller/housekeeping.h"
#include "tests/unit/controller/native_host.h"
#include "tests/unit/graph/world.h"
#include "tests/unit/kernel/checkpoints.h"

namespace capfence {
namespace {

using Kind = Restriction::Kind;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

constexpr const char* kNarrow = "[classes.\"net:connect\"]\nallow = [\"10.0.0.0/8\"]\n";

struct CommitterTest : testing::Test, NativeHost {
  CommitterTest() {
    Create("a");
    Create("b");
    root = Mint("a", {"10.0.0.0/8"});
  }

  static Requester WithKey(const std::string& key) {
    return {kOperator, IdempotentRequest{key, {}, [](const Change& change) {
                                           return std::to_string(change.fence);
                                         }}};
  }
  std::string StoredReply(const std::string& key) {
    return Must(controller().idempotency.Find(key)).value_or(IdempotencyRecord()).reply;
  }
  Result<Change> Delegate(const Requester& by) {
    return controller().capabilities.Delegate(by, FormatCapabilityId(root), "b", {});
  }
  // The store, the maps and the log all agree with the graph, and the log has each commit once.
  void ExpectSettled() {
    EXPECT_EQ(maps.InForce(), MemoryMaps::ExpectedOf(graph()));
    EXPECT_EQ(controller().state.mirror.fence(), graph().fence());
    Store& store = controller().state.store;
    Graph stored(graph().limits(), Must(store.Load()));
    stored.SetEpochLoader([&](EpochNumber number) { return store.LoadEpoch(number); });
    EXPECT_EQ(Describe(stored), Describe(graph()));
    const std::set<std::string> others = {"start", "delegation_refused", "denied"};
    Fence last = Records("start").front().at("fence").to_number<Fence>();
    for (const auto& record : Records()) {
      if (others.contains(std::string(record.at("event").as_string()))) continue;
      EXPECT_EQ(record.at("fence").to_number<Fence>(), ++last) << record;
    }
    EXPECT_EQ(last, graph().fence());
  }
  // Has a restriction overtake the next commit, at its checkpoint `step`.
  AtCheckpoints Overtaking(std::string_view step, const RestrictionRequest& request) {
    return AtCheckpoints([=, this, done = false](std::string_view at) mutable {
      if (at != step || std::exchange(done, true)) return;
      EXPECT_TRUE(controller().restrictions.CommitAhead(Operator(), request));
    });
  }

  CapabilityId root = 0;
};

TEST_F(CommitterTest, TheStoreHasACommitBeforeTheKernelAndTheKernelBeforeTheLog) {
  const Fence before = graph().fence();
  Texts steps;
  {
    const AtCheckpoints note([&](std::string_view step) {
      if (step == "store" || step == "log") return;
      steps.push_back(fmt::format("{} {} {} {}", step, controller().state.store.fence() - before,
                                  controller().state.mirror.fence() - before,
                                  log().last_fence() - before));
    });
    Must(Delegate(Operator()));
  }
  EXPECT_THAT(steps, ElementsAre("reserved 0 0 0", "recorded 1 0 0", "staged 1 0 0",
                                 "committed 1 1 0", "reported 1 1 1"));
  ExpectSettled();
}

TEST_F(CommitterTest, TheGateSeesEachChangesKindAndActorAndItsRefusalChangesNothing) {
  const auto before = Describe(graph());
  Texts seen;
  controller().committer.SetGate([&](const Change& change) -> Result<> {
    seen.push_back(change.event() + " by " + change.actor.name());
    return Fail(Code::kLeaseLapsed, "no");
  });
  EXPECT_EQ(CodeOf(TryCreate("a/child")), "lease_lapsed");
  EXPECT_EQ(CodeOf(Delegate(WithKey("key"))), "lease_lapsed");
  EXPECT_THAT(seen, ElementsAre("create by a", "delegate by "));
  EXPECT_EQ(Describe(graph()), before);
  EXPECT_EQ(StoredReply("key"), "");
  ExpectSettled();
}

TEST_F(CommitterTest, ACommitThatCrashesAtAnyStepIsWholeOrAbsentAndSoIsItsStoredReply) {
  Controller* c = nullptr;
  std::string name;
  const auto restrict = [&](const Requester& by, const RestrictionRequest& request, bool ahead) {
    if (!ahead) return void(Must(c->restrictions.Commit(by, request)));
    EXPECT_TRUE(c->restrictions.CommitAhead(by, request));
    c->committer.CatchUp();
  };
  std::map<std::string, std::function<void(const Requester&)>> kinds = {
      {"create",
       [&](const auto& by) {
         Must(c->sandboxes.Create(by, {{}, name + "-new"}, {.base = false}));
       }},
      {"mint",
       [&](const auto& by) {
         Must(c->capabilities.Mint(by, name, Class::kNetConnect, {"10.1.1.1"}, {}));
       }},
      {"delegate",
       [&](const auto& by) {
         Must(c->capabilities.Delegate(by, FormatCapabilityId(root), name, {}));
       }},
      {"apply", [&](const auto& by) {
         Must(c->policy.Publish(by, {"", kNarrow}, {.apply = true, .force = true}, true));
       }}};
  for (const bool ahead : {false, true}) {
    const std::string how = ahead ? " ahead" : "";
    kinds["revoke" + how] = [&, ahead](const auto& by) {
      restrict(by, {Kind::kRevoke, graph().HeldBy(Named(name).id).at(0)->id}, ahead);
    };
    kinds["suspend" + how] = [&, ahead](const auto& by) {
      restrict(by, {Kind::kSuspend, 0, {{name}}}, ahead);
    };
    kinds["destroy" + how] = [&, ahead](const auto& by) {
      restrict(by, {Kind::kDestroy, 0, {{name}}}, ahead);
    };
  }
  for (const auto& [kind, commit] : kinds) {
    std::set<Fence> outcomes;
    for (int count = 0;; ++count) {
      const std::string key = fmt::format("{} at {}", kind, count);
      SCOPED_TRACE(key);
      name = fmt::format("s{}", graph().fence());
      Create(name, {"net:connect=10.2.0.0/16"});
      const Fence before = graph().fence();
      c = &controller();
      const bool crashed = CrashAt(count, [&, &run = commit] { run(WithKey(key)); });
      Restart();
      outcomes.insert(graph().fence() - before);
      EXPECT_EQ(StoredReply(key), graph().fence() == before ? "" : std::to_string(before + 1));
      for (const std::string& left : {name, name + "-new"}) {
        std::ignore = controller().restrictions.Commit(Operator(), {Kind::kDestroy, 0, {{left}}});
      }
      Housekeeping(controller()).Tick();
      ASSERT_EQ(maps.InForce(), MemoryMaps::ExpectedOf(graph()));
      if (!crashed) break;
    }
    EXPECT_THAT(outcomes, ElementsAre(0, 1)) << kind;
  }
  ExpectSettled();
}

TEST_F(CommitterTest, ACommitThatIsOvertakenTakesTheNextNumberAndUndoesNothing) {
  for (const char* step : {"reserved", "recorded"}) {
    const Fence before = graph().fence();
    const CapabilityId doomed = Mint("b", {"10.9.9.9"});
    const AtCheckpoints revoke = Overtaking(step, {Kind::kRevoke, doomed});
    const Change change = Must(Delegate(WithKey(step)));
    EXPECT_EQ(graph().capabilities().at(doomed).revoked_at, before + 2);
    EXPECT_EQ(change.fence, before + 3);
    EXPECT_EQ(StoredReply(step), std::to_string(change.fence));
    EXPECT_EQ(Records("delegate").back().at("overtaken_by"), 1);
  }
  ExpectSettled();
}

TEST_F(CommitterTest, AnOvertakenCommitSurvivesACrashAtAnyLaterStep) {
  for (int count = 0;; ++count) {
    SCOPED_TRACE(count);
    const CapabilityId doomed = Mint("b", {"10.9.9.9"});
    const Fence before = graph().fence();
    const Change plan =
        Must(PlanMint(graph(), kOperator, Named("a"), Class::kNetRaw, {}, {}, BootNow()));
    ASSERT_TRUE(controller().restrictions.CommitAhead(Operator(), {Kind::kRevoke, doomed}));
    const bool crashed =
        CrashAt(count, [&] { Must(controller().committer.Commit(plan, std::nullopt)); });
    Restart();
    EXPECT_EQ(graph().capabilities().at(doomed).revoked_at, before + 1);
    const auto minted = graph().FindCapability(plan.minted[0].id);
    EXPECT_EQ(graph().fence(), before + (minted ? 2 : 1));
    EXPECT_EQ(minted ? (*minted)->created_at : before + 2, before + 2);
    ASSERT_EQ(maps.InForce(), MemoryMaps::ExpectedOf(graph()));
    if (!crashed) break;
  }
  ExpectSettled();
}

TEST_F(CommitterTest, AGrantThatARestrictionHasEndedIsRefusedWhoeverAsked) {
  {
    const AtCheckpoints revoke = Overtaking("recorded", {Kind::kRevoke, root});
    EXPECT_EQ(CodeOf(Delegate(WithKey("key"))), "revoked");
    EXPECT_EQ(StoredReply("key"), "");
  }
  {
    const AtCheckpoints revoke =
        Overtaking("recorded", {Kind::kRevoke, [&] { return Mint("a", {"10.0.0.1"}); }()});
    EXPECT_EQ(CodeOf(TryCreate("a/child", {"net:connect=10.0.0.1"})), "revoked");
    EXPECT_FALSE(graph().FindSandbox("a/child"));
  }
  Import import{.parent = {.id = 5,
                           .cls = Class::kNetRaw,
                           .scopes = Everything(Class::kNetRaw),
                           .origin = Interned("north")},
                .giver = {.name = "far", .group = "default"},
                .token_epoch = 1,
                .receiver = "b"};
  const AtCheckpoints destroy = Overtaking("recorded", {Kind::kDestroy, 0, {{"b"}}});
  EXPECT_EQ(CodeOf(controller().fleet.Receive(import)), "revoked");
  ExpectSettled();
}

TEST_F(CommitterTest, OnAFullDiskARevokeHoldsAGrantIsRefusedAndBothCatchUpLater) {
  {
    const FullDisk full(1);
    EXPECT_TRUE(controller().restrictions.CommitAhead(Operator(), {Kind::kRevoke, root}));
    controller().committer.CatchUp();
    EXPECT_TRUE(graph().capabilities().at(root).revoked());
    EXPECT_EQ(CodeOf(TryCreate("c")), "system");
    EXPECT_EQ(maps.InForce(), MemoryMaps::ExpectedOf(graph()));
    EXPECT_THAT(Records("revoke"), IsEmpty());
  }
  Create("c");
  ExpectSettled();
}

TEST_F(CommitterTest, ARevokeThatOnlyTheJournalHasSurvivesACrash) {
  ASSERT_TRUE(controller().restrictions.CommitAhead(WithKey("key"), {Kind::kRevoke, root}));
  Restart();
  EXPECT_TRUE(graph().capabilities().at(root).revoked());
  EXPECT_EQ(StoredReply("key"), std::to_string(graph().fence()));
  EXPECT_EQ(Records("revoke").at(0).at("scopes"), boost::json::array{"10.0.0.0/8"});
  ExpectSettled();
}

TEST_F(CommitterTest, DeadCapabilitiesMakeWayWhenAMapIsFull) {
  const size_t slots = controller().state.mirror.maps().capabilities.size();
  for (const char* name : {"c", "d"}) Create(name);
  for (size_t i = 0; i < slots + 8; ++i) {
    const CapabilityId id = Mint(std::string(1, "abcd"[i % 4]), {"10.0.0.1"});
    Must(controller().restrictions.Commit(Operator(), {Kind::kRevoke, id}));
  }
  EXPECT_LT(graph().capabilities().size(), slots);
  EXPECT_EQ(maps.InForce(), MemoryMaps::ExpectedOf(graph()));
}

TEST_F(CommitterTest, ADenialIsLoggedOnceAndBeforeTheNextCommitWhereverTheDaemonCrashes) {
  for (int count = 0;; ++count) {
    maps.AddDenial({.fence = graph().fence(),
                    .sandbox_id = Named("b").id,
                    .pid = 7,
                    .error = EPERM,
                    .reason = CF_NO_CAPABILITY});
    const bool crashed = CrashAt(count, [&] { Mint("b", {"10.0.0.1"}); });
    Restart();
    ASSERT_THAT(Records("denied"), SizeIs(count + 1));
    if (!crashed) break;
  }
  EXPECT_LT(Records("denied").back().at("seq").as_int64(),
            Records("mint").back().at("seq").as_int64());
  ExpectSettled();
}

}  // namespace
}  // namespace capfence
