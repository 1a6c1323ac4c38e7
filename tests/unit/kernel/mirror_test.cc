// The writer's side of the fence, on maps in plain memory. The guest's cases test the hooks' side.
#include <gmock/gmock.h>

#include "tests/unit/graph/world.h"
#include "tests/unit/kernel/checkpoints.h"
#include "tests/unit/kernel/memory_maps.h"

namespace capfence {
namespace {

constexpr Limits kSmall{.sandboxes = 8, .scopes = 64, .policy_rules = 64};
constexpr const char* kNarrow = "[classes.\"net:connect\"]\nallow = [\"10.0.0.0/8\"]\n";

struct MirrorTest : testing::Test, World {
  MirrorTest() : World(kSmall) {
    memory.Open().Format(1, 0, kSmall);
    Restart();
    Create("a");
    Create("b");
    root = Mint("a", Class::kNetConnect, {"10.0.0.0/8"});
    child = Delegate(root, "b");
    Restart();
  }

  // It takes over the maps, and puts in them whatever the graph has that they lack.
  void Restart() {
    mirror.emplace(memory.Open(), GracePeriod([this] { return ++grace_periods > 0; }),
                   graph.mutex());
    Must(mirror->Recover(graph));
  }
  Result<> Stage(const Change& change) {
    const std::vector<SandboxId> touched = graph.Touched(change);
    CF_TRY(mirror->Reserve(graph, change, touched.size()));
    graph.Apply(change);
    mirror->Stage(graph, change, touched);
    return {};
  }
  Result<> Put(const Change& change) {
    CF_TRY(Stage(change));
    mirror->Stamp(change.fence);
    mirror->Commit(change.fence);
    return {};
  }
  Change Minting(const char* scope) {
    return Must(PlanMint(graph, kOperator, Named("a"), Class::kNetConnect, {scope}, {}, now));
  }
  Change Applying(std::string_view policy) {
    return Must(PlanPublish(graph, kOperator, EpochOf(policy), {.apply = true, .force = true}));
  }
  std::map<std::string_view, size_t> Used() {
    while (mirror->Reclaim()) std::this_thread::yield();
    std::map<std::string_view, size_t> used;
    for (const MapUse& use : mirror->Use()) used[use.map] = use.used;
    return used;
  }

  MemoryMaps memory{kSmall};
  std::atomic<int> grace_periods = 0;
  std::optional<Mirror> mirror;
  CapabilityId root = 0, child = 0;
};

TEST_F(MirrorTest, NothingOfACommitCountsBeforeTheFenceIsStoredAndAllOfItAfter) {
  const std::vector<std::function<Change()>> plans = {
      [&] { return Minting("192.0.2.1"); },
      [&] { return Must(PlanCreate(graph, kOperator, {{}, "c"}, now)); },
      [&] { return Must(PlanSuspension(graph, kOperator, {&Named("b")}, ChangeKind::kSuspend)); },
      [&] { return Applying(kNarrow); },
      [&] { return PlanRevoke(graph, kOperator, At(root)); },
      [&] { return PlanDestroy(graph, kOperator, {&Named("a")}); }};
  for (const auto& plan : plans) {
    const Change change = plan();
    SCOPED_TRACE(change.event());
    const auto before = MemoryMaps::ExpectedOf(graph);
    int looks = 0;
    {
      const AtCheckpoints each_store([&](std::string_view) {
        EXPECT_EQ(memory.InForce(), before);
        ++looks;
      });
      Must(Put(change));
    }
    EXPECT_GT(looks, 0);
    EXPECT_NE(memory.InForce(), before);
    EXPECT_EQ(memory.InForce(), MemoryMaps::ExpectedOf(graph));
    EXPECT_EQ(mirror->fence(), change.fence);
  }
}

TEST_F(MirrorTest, TheNextDaemonFinishesACommitThatWasCutShortAtAnyStore) {
  int count = 0;
  for (bool crashed = true; crashed; ++count) {
    const Change change = Applying(fmt::format("{}deny = [\"10.0.0.{}\"]", kNarrow, count));
    crashed = CrashAt(count, [&] { Must(Put(change)); });
    Restart();
    ASSERT_EQ(memory.InForce(), MemoryMaps::ExpectedOf(graph)) << count;
    ASSERT_EQ(mirror->fence(), change.fence);
  }
  EXPECT_GT(count, 5);
}

TEST_F(MirrorTest, ARestrictionGoesAheadOfAStagedRollAndLeavesItStaged) {
  Must(Stage(Applying(kNarrow)));
  const auto before = memory.InForce();
  const Restriction suspend{Restriction::Kind::kSuspend, kOperator, {Named("b").id}};
  Change ahead = PlanAhead(graph, mirror->WhatIsInForce(), suspend, SIZE_MAX).value();
  ahead.fence = mirror->fence() + 1;

  EXPECT_FALSE(mirror->CommitAhead(graph, ahead, [] { return false; }));  // The journal is full.
  EXPECT_EQ(memory.InForce(), before);
  EXPECT_TRUE(mirror->CommitAhead(graph, ahead, [] { return true; }));
  EXPECT_EQ(mirror->fence(), ahead.fence);
  EXPECT_THAT(memory.InForce(),
              testing::IsSupersetOf({"sandbox 1 epoch 1 suspended false stale 0000000000",
                                     "sandbox 2 epoch 1 suspended true stale 0000000000"}));
}

TEST_F(MirrorTest, AFullMapRefusesAGrantWholeAndStillTakesARevoke) {
  Result<> put;
  while (put) {  // Dead capabilities keep their slots until they are forgotten.
    const Change mint = Minting("192.0.2.1");
    put = Put(mint);
    if (put) Must(Put(PlanRevoke(graph, kOperator, At(mint.minted[0].id))));
  }
  EXPECT_EQ(DetailOf(put), "the kernel map cf_capabilities is full");
  EXPECT_EQ(mirror->fence(), graph.fence());
  EXPECT_TRUE(Put(PlanRevoke(graph, kOperator, At(root))));
  EXPECT_EQ(memory.InForce(), MemoryMaps::ExpectedOf(graph));
}

TEST_F(MirrorTest, ASlotIsFreedOnlyAfterTwoGracePeriods) {
  const auto before = Used();
  const int periods = grace_periods;
  Must(Put(PlanRevoke(graph, kOperator, At(child))));
  mirror->Forget({}, graph.ForgetDeadBeyond(0));
  while (mirror->Reclaim()) {
    EXPECT_EQ(mirror->Use()[3].used, before.at("cf_capabilities"));
    std::this_thread::yield();
  }
  EXPECT_EQ(grace_periods, periods + 2);
  EXPECT_EQ(Used().at("cf_capabilities"), before.at("cf_capabilities") - 1);
}

TEST_F(MirrorTest, RollsAndShortLivedSandboxesLeakNoEntry) {
  const auto before = Used();
  for (int round = 0; round < 40; ++round) {
    const Grant files{Class::kFsRead, PathScope{fmt::format("/srv/job-{}/data", round)}};
    Must(Put(Must(PlanCreate(graph, kOperator, {{.grants = {files}}, "job"}, now))));
    const SandboxId id = Named("job").id;
    Must(Put(Applying(kNarrow)));
    Must(Put(PlanDestroy(graph, kOperator, {&Named("job")})));
    mirror->Forget({&id, 1}, graph.ForgetSandbox(id));
    Must(Put(Applying(DefaultPolicyText())));
  }
  EXPECT_EQ(Used(), before);
}

}  // namespace
}  // namespace capfence
