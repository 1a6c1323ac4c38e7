// The daemon is killed in the middle of its work. The fixture checks besides that enforcement never
// lapses, and that the audit log has each commit and each denial once.
#include <random>
#include <thread>

#include "tests/guest/agents/agent.h"
#include "tests/guest/faults/rig.h"

namespace capfence::test {
namespace {

struct Plan {
  Order order;
  std::string after = Scene::kIntact;
  std::string before = Scene::kIntact;
  std::function<void()> check_done = [] {};  // For what the views don't show.
};

struct Kind {
  const char* name;
  Plan (*prepare)(Rig& rig, Scene& scene);
};

Order Lending(const Scene& scene) {
  return {"POST", "/v1/tokens/delegate", {{"token", scene.spare.id}, {"to", "c"}}};
}

uint64_t SigningKey(const Daemon& api) {
  return api.Get("/v1/keys").Objects("keys").back().Number("key");
}

Plan PlanCreate(Rig& /*rig*/, Scene& scene) {
  return {.order = Creation("new", {"net:connect=127.0.2.1", "net:connect=127.0.3.1"}),
          .check_done = [&scene] {
            Puppet task(scene.api, "new");
            EXPECT_EQ(task.Call(Probe, Address(Scene::kX, 9)), -EPERM);
            EXPECT_EQ(task.Call(Probe, Address(Scene::kY, 9)), 0);
            EXPECT_EQ(task.Call(Probe, Address(Scene::kZ, 9)), 0);
          }};
}

Plan PlanPublish(Rig& /*rig*/, Scene& scene) {
  const uint64_t epoch = scene.api.Get("/v1/status").Number("epoch");
  return {.order = Publication(true, false), .check_done = [&scene, epoch] {
            EXPECT_EQ(scene.api.Get("/v1/status").Number("epoch"), epoch + 1);
            EXPECT_EQ(scene.api.Show("b").Number("epoch"), epoch);
          }};
}

Plan PlanRebind(Rig& rig, Scene& /*scene*/) {
  rig.Send(Publication(true, false), FreshIdempotencyKey()).Ok();
  return {OnSubjects("rebind"), Scene::kCutOff};
}

Plan PlanResume(Rig& rig, Scene& /*scene*/) {
  rig.Send(OnSubjects("suspend"), FreshIdempotencyKey()).Ok();
  return {OnSubjects("resume"), Scene::kIntact, Scene::kCutOff};
}

Plan PlanDestroy(Rig& /*rig*/, Scene& scene) {
  return {.order = {"DELETE", "/v1/sandboxes/a"}, .after = Scene::kCutOff, .check_done = [&scene] {
            EXPECT_EQ(scene.api.Get("/v1/sandboxes/a").Code(), "not_found");
            Await("its task to be killed", [&] { return HasEnded(scene.a.pid()); });
          }};
}

Plan PlanRotate(Rig& /*rig*/, Scene& scene) {
  return {.order = kRotation, .check_done = [&scene, key = SigningKey(scene.api)] {
            EXPECT_EQ(SigningKey(scene.api), key + 1);
            EXPECT_EQ(scene.api.Verify(scene.root.token).Code(), "ok");
          }};
}

Plan PlanRetire(Rig& rig, Scene& scene) {
  const uint64_t key = SigningKey(scene.api);
  rig.Send(kRotation, FreshIdempotencyKey()).Ok();
  return {.order = Retirement(key), .check_done = [&scene] {
            EXPECT_EQ(scene.api.Verify(scene.root.token).Code(), "forged");
          }};
}

constexpr auto kKinds = std::to_array<Kind>({
    {"create", PlanCreate},
    {"mint", [](Rig&, Scene&) { return Plan{Minting("b", {Scene::kY, Scene::kZ}), "+++ +PP"}; }},
    {"delegate", [](Rig&, Scene& scene) { return Plan{Lending(scene), "+PP +++"}; }},
    {"revoke", [](Rig&, Scene& scene) { return Plan{Revocation(scene.root.id), Scene::kCutOff}; }},
    {"apply", [](Rig&, Scene&) { return Plan{Publication(true, true), Scene::kCutOff}; }},
    {"publish", PlanPublish},
    {"rebind", PlanRebind},
    {"suspend", [](Rig&, Scene&) { return Plan{OnSubjects("suspend"), Scene::kCutOff}; }},
    {"resume", PlanResume},
    {"destroy", PlanDestroy},
    {"rotate", PlanRotate},
    {"retire", PlanRetire},
});

Moment InCommit(const std::string& step, uint32_t nth = 1) {
  return {"reserved", step, nth, "reported"};
}

// The log cursor is also stored to, so these count from where staging starts.
Moment AtStore(uint32_t nth) { return {"recorded", "store", nth, "reported"}; }

// Returns the step at which the daemon died.
std::string CrashAndRetry(Rig& rig, const Kind& kind, const Moment& moment) {
  SCOPED_TRACE(fmt::format("{}, killed at {} {}", kind.name, moment.step, moment.nth));
  Scene scene(rig.api());
  const Plan plan = kind.prepare(rig, scene);
  const std::string key = FreshIdempotencyKey();
  const std::string state = rig.api().State();
  const uint64_t fence = rig.KernelFence();
  const auto expect_view = [&](const std::string& view) {
    EXPECT_EQ(scene.KernelView(), view);
    EXPECT_EQ(scene.ApiView(), view);
  };
  expect_view(plan.before);

  rig.Arm(moment);
  EXPECT_ANY_THROW(rig.Send(plan.order, key));
  std::string step = rig.AwaitDeath();
  EXPECT_TRUE(step == moment.step || moment.step == "store") << step;
  const bool visible = rig.KernelFence() != fence;
  if (step != "store") {
    EXPECT_EQ(visible, step == "committed" || step == "log" || step == "reported");
  }
  EXPECT_EQ(scene.KernelView(), visible ? plan.after : plan.before);

  rig.Start();
  if (step == "reserved") {
    EXPECT_EQ(rig.api().State(), state);
    expect_view(plan.before);
  } else {
    EXPECT_EQ(rig.KernelFence(), fence + 1);
    expect_view(plan.after);
    plan.check_done();
  }

  const Json reply = rig.Send(plan.order, key).Ok();
  EXPECT_EQ(reply.Number("fence"), fence + 1);
  EXPECT_EQ(rig.Send(plan.order, key).Dump(), reply.Dump());
  EXPECT_EQ(rig.KernelFence(), fence + 1);
  expect_view(plan.after);
  plan.check_done();
  return step;
}

void CrashAtEveryStep(Rig& rig, const Kind& kind) {
  for (const char* step : {"reserved", "recorded", "staged", "committed", "log"}) {
    CrashAndRetry(rig, kind, InCommit(step));
  }
  // This ends with "reported".
  for (uint32_t nth = 1; CrashAndRetry(rig, kind, AtStore(nth)) == "store";) ++nth;
}

TEST_F(Faults, ACommitThatIsKilledAtAnyStepIsWholeOrAbsentAndItsRetryActsOnce) {
  const std::vector<Moment> cover = {AtStore(5), InCommit("recorded"),  InCommit("staged"),
                                     AtStore(2), InCommit("committed"), InCommit("reserved"),
                                     AtStore(3), InCommit("log"),       InCommit("reported")};
  size_t turn = Seed();
  for (const Kind& kind : kKinds) {
    if (IsLongRun()) {
      CrashAtEveryStep(rig(), kind);
    } else {
      CrashAndRetry(rig(), kind, cover[turn++ % cover.size()]);
    }
  }
}

TEST_F(Faults, ARecoveryThatIsKilledIsFinishedByTheNext) {
  Scene scene(api());
  const uint64_t fence = rig().KernelFence();
  rig().Arm(AtStore(8));
  EXPECT_ANY_THROW(Try(Publication(true, true)));
  EXPECT_EQ(rig().AwaitDeath(), "store");
  ASSERT_EQ(rig().KernelFence(), fence);

  const auto die_starting = [&](const std::string& step, uint32_t nth) {
    rig().Arm({"attached", step, nth, "log"});
    rig().Spawn();
    std::string died_at = rig().AwaitDeath();
    EXPECT_EQ(scene.KernelView(), rig().KernelFence() == fence ? Scene::kIntact : Scene::kCutOff)
        << step << " " << nth;
    return died_at;
  };
  rig().PretendAnotherBuild();
  EXPECT_EQ(die_starting("attached", 1), "attached");
  if (IsLongRun()) {
    for (uint32_t nth = 1; die_starting("store", nth) == "store";) ++nth;
  } else {
    EXPECT_EQ(die_starting("store", 1 + (Seed() + 15) % 20), "store");
  }

  rig().Start();
  EXPECT_EQ(rig().KernelFence(), fence + 1);
  EXPECT_EQ(scene.KernelView(), Scene::kCutOff);
  Do(Publication(false, true));
  EXPECT_EQ(scene.KernelView(), Scene::kIntact);
}

TEST_F(Faults, ARecordIsNotRepeatedIfTheDaemonDiesJustAfterWritingIt) {
  Scene scene(api());
  // More than a batch of denials waits in the ring, all older than the commit.
  Rig::FillDisk(rig().LogDir());
  scene.a.Call(
      [](Address peer) {
        for (int i = 0; i < 600; ++i) Probe(peer);
        return 0;
      },
      Address("127.0.9.9", 9));
  Do(Revocation(scene.root.id));
  rig().Stop(SIGKILL);
  Rig::FreeDisk(rig().LogDir());

  // The first store after a write is the one that notes it.
  for (const char* written : {"revoke", "denied"}) {
    rig().Arm({"log", "store"});
    rig().Spawn();
    EXPECT_EQ(rig().AwaitDeath(), "store");
    EXPECT_THAT(OutputOf({"tail", "-n1", rig().LogDir() + "/audit.jsonl"}), HasSubstr(written));
  }
  rig().Start();
}

// Changes of several kinds, and what the scene must look like after them.
class MixedLoad {
 public:
  enum Switch : uint8_t { kLent, kSuspended, kNarrowed, kVisited, kRotated, kSwitches };

  MixedLoad(Rig& rig, Scene& scene) : rig_(rig), scene_(scene), fence_(rig.KernelFence()) {
    // From here on "c" has a capability for kY and kZ, live or revoked.
    Choose(kLent);
    Send();
  }

  void Choose(Switch which) {
    pending_ = which == kLent && on_[kSuspended] ? kSuspended : which;
    key_ = FreshIdempotencyKey();
  }

  // False if the daemon gave no answer. The change can then be sent again.
  bool Send() {
    Json reply;
    try {
      reply = rig_.Send(PendingOrder(), key_);
    } catch (const std::runtime_error&) {
      return false;
    }
    EXPECT_EQ(reply.Ok().Number("fence"), ++fence_);
    if (pending_ == kLent) loan_ = reply.Text("id");
    on_[pending_] = !on_[pending_];
    return true;
  }

  // The kernel has every acknowledged change, and all or none of the one that is pending.
  void Check() {
    std::array<bool, kSwitches> on = on_;
    if (rig_.KernelFence() != fence_) {
      EXPECT_EQ(rig_.KernelFence(), fence_ + 1);
      on[pending_] = !on[pending_];
    }
    const char x = on[kSuspended] || on[kNarrowed] ? 'A' : '+';
    const char y = on[kSuspended] || !on[kLent] ? 'A' : '+';
    const std::string view = fmt::format("{0}PP {0}{1}{1}", x, y);
    EXPECT_EQ(scene_.KernelView(), view);
    if (!rig_.IsRunning()) return;
    EXPECT_EQ(scene_.ApiView(), view);
    EXPECT_EQ(scene_.api.Get("/v1/sandboxes/visitor").Code(), on[kVisited] ? "ok" : "not_found");
  }

 private:
  Order PendingOrder() const {
    const bool on = on_[pending_];
    switch (pending_) {
      case kLent:
        return on ? Revocation(loan_) : Lending(scene_);
      case kSuspended:
        return OnSubjects(on ? "resume" : "suspend");
      case kNarrowed:
        return Publication(!on, true);
      case kVisited:
        return on ? Order{"DELETE", "/v1/sandboxes/visitor"} : Creation("visitor", {"net:raw"});
      default:
        return kRotation;
    }
  }

  Rig& rig_;
  Scene& scene_;
  uint64_t fence_;
  std::array<bool, kSwitches> on_{};
  Switch pending_ = kLent;
  std::string key_;
  std::string loan_;
};

TEST_F(Faults, KillsAtRandomMomentsUnderLoadLoseAndRepeatNothing) {
  Scene scene(api());
  MixedLoad load(rig(), scene);
  std::mt19937 moments(Seed());
  std::mt19937 choices(Seed());
  for (int round = 0; round < (IsLongRun() ? 200 : 3) && !HasFailure(); ++round) {
    SCOPED_TRACE(fmt::format("CAPFENCE_SEED={}, round {}", Seed(), round));
    witness->Flood(true);
    {
      const std::jthread killer([delay = std::chrono::microseconds(moments() % 800'000)] {
        std::this_thread::sleep_for(delay);
        rig().Signal(SIGKILL);
      });
      do {
        load.Choose(static_cast<MixedLoad::Switch>(choices() % MixedLoad::kSwitches));
      } while (load.Send());
    }
    rig().AwaitDeath();
    witness->Flood(false);
    load.Check();
    rig().Start();
    load.Check();
    ASSERT_TRUE(load.Send());
    load.Check();
  }
}

// Each is recorded already, under the number that the restriction then takes.
TEST_F(Faults, ACommitThatARestrictionOvertakesUndoesNoneOfItEvenAcrossACrash) {
  enum class Then : uint8_t { kGoesOn, kIsKilled, kDiesRenumbered };
  const auto lend = [](Scene& scene) {
    return Order{"POST", "/v1/tokens/delegate", {{"token", scene.root.id}, {"to", "c"}}};
  };
  using Race = std::pair<Order, Order>;
  const std::vector<std::function<Race(Scene&)>> races = {
      [&](Scene& scene) { return Race(lend(scene), Revocation(scene.root.id)); },
      [&](Scene& scene) { return Race(lend(scene), {"DELETE", "/v1/sandboxes/a"}); },
      [](Scene&) { return Race(Publication(false, true), OnSubjects("suspend")); },
      [](Scene&) { return Race(OnSubjects("resume"), OnSubjects("suspend")); }};
  for (size_t i = 0; i < 3 * races.size(); ++i) {
    SCOPED_TRACE(i);
    const auto then = static_cast<Then>(i % 3);
    if (then != Then::kGoesOn && !IsLongRun() && i / 3 % 2 == 1) continue;
    Scene scene(api());
    const auto [first, restriction] = races[i / 3](scene);
    const uint64_t fence = rig().KernelFence();
    const Fd connection = rig().HoldAt("recorded", first);
    EXPECT_EQ(Do(restriction).Number("fence"), fence + 1);
    EXPECT_EQ(scene.KernelView(), Scene::kCutOff);
    if (then == Then::kDiesRenumbered) rig().Arm({"renumbered", "renumbered"});
    then == Then::kIsKilled ? rig().Stop(SIGKILL) : rig().LetGo();
    if (then == Then::kDiesRenumbered) rig().AwaitDeath();
    if (then == Then::kGoesOn) {
      const Json reply = ReadReply(connection).body;
      if (first.target == "/v1/tokens/delegate") {
        EXPECT_EQ(reply.Code(), "revoked");
      } else {
        EXPECT_EQ(reply.Number("fence"), fence + 2);
      }
    } else {
      rig().Start();
    }
    EXPECT_EQ(api().Fence(), fence + 2);
    EXPECT_EQ(rig().KernelFence(), fence + 2);
    EXPECT_EQ(scene.KernelView(), Scene::kCutOff);
    EXPECT_EQ(scene.ApiView(), Scene::kCutOff);
    Do(OnSubjects("destroy"));
  }
}

TEST_F(Faults, AGrantThatARestrictionOvertakesIsRefusedAndSoIsItsRetry) {
  Scene scene(api());
  Agent agent(api(), "a");
  const auto race = [&](const Order& grant, Fd connection, const std::string& key,
                        const Order& restriction) {
    const Fd held =
        rig().HoldAt("recorded", grant, std::move(connection), "Idempotency-Key: " + key + "\r\n");
    Do(restriction);
    rig().LetGo();
    return ReadReply(held).body.Code();
  };

  const Order create = {"POST",
                        "/v1/sandboxes",
                        {{"name", "child"},
                         {"base", false},
                         {"grants", List({"net:connect=127.0.1.1", "net:connect=127.0.2.1"})}}};
  EXPECT_EQ(race(create, agent.Connect(), "child", Revocation(scene.spare.id)), "revoked");
  EXPECT_EQ(api().Get("/v1/sandboxes/a%2Fchild").Code(), "not_found");
  EXPECT_EQ(agent.Ask("POST", create.target, create.body, "Idempotency-Key: child\r\n").Code(),
            agent.Ask("POST", create.target, create.body).Code());
  EXPECT_EQ(agent.TryCreate("child", {{"base", false}}).Code(), "ok");
  EXPECT_EQ(api().Get("/v1/sandboxes/a%2Fchild").Code(), "ok");

  const Order lend = {"POST", "/v1/tokens/delegate", {{"token", scene.root.id}, {"to", "c"}}};
  std::string key = FreshIdempotencyKey();
  EXPECT_EQ(race(lend, ConnectToPath(api().SocketPath()), key, Revocation(scene.root.id)),
            "revoked");
  EXPECT_EQ(rig().Send(lend, key).Code(), "revoked");

  const Order mint = Minting("b", {Scene::kZ});
  key = FreshIdempotencyKey();
  EXPECT_EQ(race(mint, ConnectToPath(api().SocketPath()), key, {"DELETE", "/v1/sandboxes/b"}),
            "revoked");
  EXPECT_EQ(rig().Send(mint, key).Code(), "not_found");
  Do(OnSubjects("destroy"));
}

}  // namespace
}  // namespace capfence::test
