#include <gmock/gmock.h>
#include <sys/wait.h>

#include "controller/housekeeping.h"
#include "daemon/broker_answers.h"
#include "tests/unit/controller/native_host.h"
#include "tests/unit/graph/world.h"

namespace capfence {
namespace {

using Kind = Restriction::Kind;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

struct ServiceTest : testing::Test, NativeHost {
  ServiceTest() {
    Create("top", {"net:connect=10.0.0.0/8"});
    held = graph().HeldBy(Named("top").id).at(0)->id;
    Create("top/child");
    Create("other");
  }

  Result<Change> Delegate(const Requester& by, std::string_view receiver,
                          const Delegation& request = {}) {
    return controller().capabilities.Delegate(by, FormatCapabilityId(held), receiver, request);
  }
  Result<Change> Publish(std::string text, const Publication& request, bool keep_filters = false) {
    return controller().policy.Publish(Operator(), {"policy", std::move(text)}, request,
                                       keep_filters);
  }
  void Tick() { Housekeeping(controller()).Tick(); }

  CapabilityId held = 0;
};
using Sandboxes = ServiceTest;
using Capabilities = ServiceTest;
using Policies = ServiceTest;
using Restrictions = ServiceTest;
using Launches = ServiceTest;
using Connections = ServiceTest;

TEST_F(Sandboxes, AnAgentGetsNoneOfTheOperatorsOptions) {
  const NewSandbox child{{.giver = &Named("top")}, "x", {}, 1};
  NewSandbox learning = child, bounded = child;
  learning.learning = true;
  bounded.resources.tasks = 4;
  SandboxService& service = controller().sandboxes;
  EXPECT_EQ(CodeOf(service.Create(As("top"), learning, {})), "forbidden");
  EXPECT_EQ(CodeOf(service.Create(As("top"), bounded, {})), "forbidden");
  EXPECT_EQ(CodeOf(service.Create(As("top"), child, {.private_net = true})), "forbidden");
  EXPECT_EQ(CodeOf(service.Create(As("top"), child, {})), "ok");
  EXPECT_EQ(Records("create").back().at("caller"), "top");
}

TEST_F(Policies, AnAgentCanNeitherPublishNorRebindNorMintWhateverTheRouterLetThrough) {
  Controller& c = controller();
  const Fence before = graph().fence();
  EXPECT_EQ(CodeOf(c.policy.Publish(As("top"), {"policy", ""}, {.force = true}, true)),
            "forbidden");
  EXPECT_EQ(CodeOf(c.policy.Rebind(As("top"), {{"child"}}, std::nullopt, true)), "forbidden");
  EXPECT_EQ(CodeOf(c.capabilities.Mint(As("top"), "top", Class::kNetRaw, {}, {})), "forbidden");
  EXPECT_EQ(graph().fence(), before);
  EXPECT_EQ(CodeOf(c.capabilities.Mint(Operator(), "top", Class::kNetRaw, {}, {})), "ok");
}

TEST_F(Sandboxes, OneEndsWithItsProcessEvenIfThatExitsWhileNoDaemonRuns) {
  const pid_t pid = fork();
  if (pid == 0) _exit(pause());
  Must(controller().sandboxes.Create(
      Operator(), {.name = "run", .ends_with = Must(IdentifyProcess(pid))}, {.base = false}));
  Tick();
  EXPECT_TRUE(graph().FindSandbox("run"));
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
  Restart();
  Tick();
  EXPECT_FALSE(graph().FindSandbox("run"));
  EXPECT_EQ(Records("destroy").at(0).at("sandbox"), "run");
}

TEST_F(Sandboxes, ADestroyedOneIsKilledAndKeptUntilItsLastTaskIsGone) {
  AddTask("top/child");
  const SandboxId top = Named("top").id, child = Named("top/child").id;
  Must(controller().restrictions.Commit(Operator(), {Kind::kDestroy, 0, {{"top"}}}));
  EXPECT_THAT(kernel.killed, ElementsAre(top, child));
  Tick();
  EXPECT_THAT(graph().sandboxes(), SizeIs(3));
  controller().state.mirror.EntryOf(child).tasks = 0;
  Tick();
  Restart();
  EXPECT_THAT(graph().sandboxes(), SizeIs(1));
}

TEST_F(Capabilities, ARefusedDelegationLeavesARecordAndNoCommit) {
  Must(Publish(std::string(DefaultPolicyText()), {}));
  Must(controller().policy.Rebind(Operator(), {{"other"}}, 2, false));
  const Fence before = graph().fence();
  EXPECT_EQ(CodeOf(Delegate(Operator(), "other")), "epoch_mismatch");
  EXPECT_EQ(graph().fence(), before);
  const auto refusal = Records("delegation_refused").at(0);
  EXPECT_EQ(refusal.at("code"), "epoch_mismatch");
  EXPECT_EQ(refusal.at("sandbox"), "other");
  EXPECT_EQ(refusal.at("token_epoch"), 1);
  EXPECT_EQ(refusal.at("receiver_epoch"), 2);

  const auto fresh =
      Must(controller().capabilities.Remint(kOperator, FormatCapabilityId(held), "other"));
  EXPECT_EQ(fresh.receiver->epoch, 2);
  EXPECT_THAT(Records("remint"), SizeIs(1));
  EXPECT_EQ(CodeOf(Delegate(Operator(), "other", {.remint = true})), "ok");
}

TEST_F(Capabilities, AnAgentCannotTellAnotherFamilysSandboxFromNone) {
  const std::string refusal = "the receiver is not a sandbox beneath top";
  for (const char* receiver : {"other", "nobody", "top"})
    EXPECT_EQ(DetailOf(Delegate(As("top"), receiver)), refusal);
  EXPECT_EQ(CodeOf(Delegate(As("other"), "top")), "not_holder");
  EXPECT_EQ(CodeOf(Delegate(As("top"), "child")), "ok");
  const auto remint = [&](const char* name) {
    return DetailOf(
        controller().capabilities.Remint(As("top").actor, FormatCapabilityId(held), name));
  };
  EXPECT_EQ(remint("other"), refusal);
  EXPECT_EQ(remint("top"), "no error");
}

TEST_F(Capabilities, OnlyTheOperatorHasTheDaemonFollowALink) {
  const std::string base = Must(ResolvePath(dir / "."));
  std::filesystem::create_directory_symlink("real", dir / "link");
  const CapabilityId tree = Mint("top", {base}, Class::kFsRead);
  const auto delegated = [&](const Requester& by) {
    const Change change = Must(controller().capabilities.Delegate(by, FormatCapabilityId(tree),
                                                                  "top/child", {{base + "/link"}}));
    return FormatScope(change.minted.at(0).scopes.allow.at(0));
  };
  EXPECT_EQ(delegated(Operator()), base + "/real");
  EXPECT_EQ(delegated(As("top")), base + "/link");
}

TEST_F(Policies, AMoveThatATasksFilterWouldOutliveIsRefusedAndLetsLaunchesGoOn) {
  const std::string shorter =
      std::string(DefaultPolicyText()) + "\n[syscalls]\ndeny = [\"getpid\"]\n";
  AddTask("other");
  const __u64& launch_epoch = controller().state.CountersOf(Named("other")).launch_epoch;
  EXPECT_EQ(CodeOf(controller().policy.Try({"", shorter}, {.apply = true}, false)),
            "filter_outdated");
  EXPECT_EQ(CodeOf(Publish(shorter, {.apply = true})), "filter_outdated");
  EXPECT_EQ(launch_epoch, 1);
  EXPECT_EQ(CodeOf(Publish(shorter, {.apply = true}, true)), "ok");
  EXPECT_EQ(launch_epoch, 2);
  EXPECT_THAT(kernel.swept, testing::Contains(Named("other").id));
}

TEST_F(Policies, AnEpochKeepsWhereItsLinksLedWhenItWasPublished) {
  const std::string base = Must(ResolvePath(dir / "."));
  std::filesystem::create_directory_symlink("first", dir / "link");
  Apply(fmt::format("[classes.\"fs:read\"]\nallow = [\"{}/link\"]\n", base));
  std::filesystem::remove(dir / "link");
  Restart();
  EXPECT_THAT(FormatScopes(graph().epochs().Latest().policy.base[Class::kFsRead].scopes.allow),
              ElementsAre(base + "/first"));
}

TEST_F(Restrictions, OneGoesAheadOnlyIfItIsAllowedAndHasSomethingToDo) {
  RestrictionService& service = controller().restrictions;
  const CapabilityId given = Must(Delegate(As("top"), "child")).minted.at(0).id;
  const Requester child = As("top/child");
  const Fence before = graph().fence();
  EXPECT_FALSE(service.CommitAhead(As("other"), {Kind::kRevoke, given}));
  EXPECT_FALSE(service.CommitAhead(child, {Kind::kRevoke, given}));
  EXPECT_FALSE(service.CommitAhead(As("top"), {Kind::kSuspend, 0, {{"child"}}}));
  EXPECT_EQ(controller().state.mirror.fence(), before);

  AddTask("top/child");
  UrgentCommit commit = service.CommitAhead(As("top"), {Kind::kDestroy, 0, {{"child"}}}).value();
  EXPECT_EQ(controller().state.mirror.fence(), before + 1);
  EXPECT_EQ(graph().fence(), before);
  EXPECT_FALSE(
      service.CommitAhead(Operator(), {Kind::kRevoke, given}));  // The kernel has it ended.
  EXPECT_THAT(kernel.killed, IsEmpty());
  service.Enforce(commit);
  EXPECT_THAT(kernel.killed, ElementsAre(child.actor.sandbox()));
  controller().committer.CatchUp();
  EXPECT_EQ(Records("destroy").at(0).at("caller"), "top");
  EXPECT_EQ(maps.InForce(), MemoryMaps::ExpectedOf(graph()));
}

TEST_F(Restrictions, ARepeatOfAnIdempotencyKeyDoesNotGoAhead) {
  const Requester by{kOperator, IdempotentRequest{"key", {}, [](const Change&) { return "{}"; }}};
  EXPECT_TRUE(controller().restrictions.CommitAhead(by, {Kind::kSuspend, 0, {{"other"}}}));
  EXPECT_FALSE(controller().restrictions.CommitAhead(by, {Kind::kSuspend, 0, {{"other"}}}));
  Restart();
  EXPECT_FALSE(controller().restrictions.CommitAhead(by, {Kind::kSuspend, 0, {{"other"}}}));
}

TEST_F(Restrictions, AnExpiryEndsOpenUsesToo) {
  AddTask("other");
  Must(controller().capabilities.Mint(Operator(), "other", Class::kNetRaw, {},
                                      {.ttl = std::chrono::nanoseconds(1)}));
  EXPECT_THAT(kernel.swept, IsEmpty());
  Tick();
  EXPECT_THAT(kernel.swept, ElementsAre(Named("other").id));
}

TEST_F(Launches, AnAgentLaunchesOnlyBeneathItselfAndNeverUnenforced) {
  const auto prepare = [&](const Principal& actor, const char* name,
                           const std::optional<std::string>& enforce_at = {}) {
    return controller().launches.Prepare(actor, name, getpid(), {enforce_at});
  };
  const Principal top = As("top").actor;
  EXPECT_EQ(CodeOf(prepare(top, "top")), "forbidden");
  EXPECT_EQ(CodeOf(prepare(top, "other")), "not_found");
  EXPECT_EQ(CodeOf(prepare(top, "child", "/bin/vmm")), "forbidden");
  EXPECT_THAT(kernel.launches, IsEmpty());

  const Launch launch = Must(prepare(top, "child"));
  EXPECT_EQ(launch.ticket.sandbox_id, Named("top/child").id);
  EXPECT_NE(Must(prepare(kOperator, "top/child", "/bin/vmm")).filter, launch.filter);
  Tick();
  const auto records = Records("launch");
  EXPECT_EQ(records.at(0).at("caller"), "top");
  EXPECT_EQ(records.at(1).at("enforce_at"), "/bin/vmm");
  EXPECT_FALSE(records.at(1).contains("caller"));

  Must(controller().restrictions.Commit(Operator(), {Kind::kSuspend, 0, {{"top"}}}));
  EXPECT_EQ(CodeOf(prepare(top, "child")), "suspended");
}

TEST_F(Connections, TheBrokersVerdictFollowsARevokeThatWentAheadAndIsRecorded) {
  const broker::Question question{
      .caller = {Named("top").id}, .kind = broker::kAskConnect, .object = "10.1.2.3:443"};
  EXPECT_EQ(AnswerQuestion(controller(), 0, question).reason, CF_ALLOWED);
  ASSERT_TRUE(controller().restrictions.CommitAhead(Operator(), {Kind::kRevoke, held}));
  EXPECT_EQ(AnswerQuestion(controller(), 0, question).reason, CF_REVOKED);
  const auto denial = Records("denied").at(0);
  EXPECT_EQ(denial.at("reason"), "revoked");
  EXPECT_EQ(denial.at("errno"), "EACCES");
  EXPECT_EQ(denial.at("object"), "10.1.2.3:443");
}

}  // namespace
}  // namespace capfence
