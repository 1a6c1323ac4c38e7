#include <gtest/gtest.h>

#include <algorithm>
#include <bit>

#include "tests/unit/graph/world.h"

namespace capfence {
namespace {

using namespace std::chrono_literals;

constexpr Class kNet = Class::kNetConnect;
constexpr Class kRaw = Class::kNetRaw;
constexpr Class kRead = Class::kFsRead;

// Allows net:raw and /srv, and the given net:connect.
std::string Allowing(std::string_view scope, std::string_view more = "") {
  return fmt::format(R"(classes."net:raw" = {{}}
classes."fs:read".allow = ["/srv"]
classes."fs:exec".allow = ["/srv"]
classes."net:connect".allow = ["{}"]
{})",
                     scope, more);
}

std::string Wide(std::string_view more = "") { return Allowing("10.0.0.0/8", more); }
std::string Narrow(std::string_view more = "") { return Allowing("10.1.0.0/16", more); }
constexpr std::string_view kGate = R"(classes."net:connect".requires = ["net:raw"])";

template <typename Value>
Value FactOf(const Result<Change>& refused, std::string_view name) {
  for (const Fact& fact : refused.error().facts) {
    if (fact.name == name) return std::get<Value>(fact.value);
  }
  return {};
}

// Epoch 2 is Wide(), and `parent` holds all of it.
struct WithParent : testing::Test, World {
  WithParent() {
    Apply(Wide());
    Create("parent");
    root = Mint("parent", kNet, {"10.0.0.0/8"});
    token = TokenOf(root);
  }

  CapabilityId root = 0;
  std::string token;
};
using Delegating = WithParent;
using Reminting = WithParent;
using Revoking = WithParent;
using Rolling = WithParent;
using Creating = WithParent;

// In the order of the checks. `not_holder` needs a caller other than the operator.
constexpr std::array kFaults = {"malformed",
                                "forged",
                                "revoked",
                                "expired",
                                "suspended",
                                "not_delegable",
                                "epoch_mismatch",
                                "stale_epoch",
                                "class_not_allowed",
                                "scope_exceeds",
                                "prerequisite_missing",
                                "limit"};

// Sets up a delegation with one thing wrong for each bit of `faults`.
std::string DelegateWith(unsigned faults) {
  const auto has = [&](std::string_view code) {
    return (faults >> (std::ranges::find(kFaults, code) - kFaults.begin()) & 1) != 0;
  };
  World world({.depth = has("limit") ? 0U : 1U});
  const std::string policy =
      Wide(fmt::format(R"(groups.g.classes."net:connect" = {{ allow = ["{}"], requires = [{}] }})",
                       has("class_not_allowed") ? "192.168.0.0/16" : "10.0.0.0/8",
                       has("prerequisite_missing") ? R"("net:raw")" : ""));
  world.Apply(policy);
  world.Create("parent");
  const CapabilityId id =
      world.Mint("parent", kNet, {"10.1.0.0/16"}, {.ttl = 1s, .delegable = !has("not_delegable")});
  std::string token = world.TokenOf(id);
  if (has("epoch_mismatch")) world.Publish(policy);
  world.Create("child", "g");
  if (has("stale_epoch")) {
    world.Publish("");
    world.Create("first");
  }
  if (has("suspended")) world.Suspend("parent");
  if (has("expired")) world.now += kSecond;
  if (has("revoked")) world.Revoke(id);
  if (has("forged")) token.back() = token.back() == 'A' ? 'B' : 'A';
  if (has("malformed")) token += '=';
  return CodeOf(
      world.TryDelegate(token, "child", {{has("scope_exceeds") ? "10.0.0.0/15" : "10.1.2.3"}}));
}

TEST(DelegationErrors, OfAnySetOfFaultsTheEarliestGivesTheCode) {
  ASSERT_EQ(DelegateWith(0), "ok");
  for (unsigned faults = 1; faults < 1U << kFaults.size(); ++faults) {
    ASSERT_EQ(DelegateWith(faults), kFaults.at(std::countr_zero(faults))) << faults;
  }
}

TEST_F(Delegating, TheIncident) {
  Publish(Narrow(kGate));
  Create("child");
  const auto mismatch = TryDelegate(token, "child");
  ASSERT_EQ(CodeOf(mismatch), "epoch_mismatch");
  EXPECT_EQ(FactOf<uint64_t>(mismatch, "token_epoch"), 2);
  EXPECT_EQ(FactOf<uint64_t>(mismatch, "receiver_epoch"), 3);

  const std::string fresh = Must(TryRemint(token, "child"));
  const auto gated = TryDelegate(fresh, "child");
  ASSERT_EQ(CodeOf(gated), "prerequisite_missing");
  EXPECT_EQ(FactOf<Texts>(gated, "missing"), Texts{"net:raw"});

  Mint("child", kRaw, {});
  const Capability child = Must(TryDelegate(fresh, "child")).minted.front();
  EXPECT_EQ(child.scopes, SetOf(kNet, {"10.0.0.0/8"}));
  EXPECT_EQ(EffectivePolicyOf(graph, Named("child")).Usable(kNet, child.scopes),
            SetOf(kNet, {"10.1.0.0/16"}));
  EXPECT_EQ(State(root), "stale_epoch");
  EXPECT_EQ(State(child.id), "live");  // Staleness is not inherited,
  Revoke(root);
  EXPECT_EQ(State(child.id), "revoked");  // but revocation is.
}

TEST_F(Delegating, AnIdStandsForItsHoldersCurrentToken) {
  Apply(Wide());
  EXPECT_EQ(CodeOf(TryDelegate(token, "parent")), "epoch_mismatch");
  EXPECT_EQ(CodeOf(TryDelegate(FormatCapabilityId(root), "parent")), "ok");
  EXPECT_EQ(CodeOf(TryDelegate(FormatCapabilityId(~root), "parent")), "not_found");
}

TEST_F(Delegating, AnAuthenticTokenMustAgreeWithItsNode) {
  const Claims real = ClaimsOf(At(root), 2);
  std::array<Claims, 4> changed = {real, real, real, real};
  ++changed[0].holder;
  changed[1].cls = kRaw;
  changed[2].epoch = 99;
  changed[3].link = {};
  for (const Claims& claims : changed) {
    EXPECT_EQ(CodeOf(TryDelegate(keys.Sign(claims), "parent")), "revoked");
  }
}

TEST_F(Delegating, AScopeMustLieWithinTheParents) {
  const std::string held = TokenOf(
      Mint("parent", kNet, {"10.0.0.0/25:80-90", "10.0.0.128/25:80-90"}, {{"10.0.0.0/30"}}));
  for (const auto& [scope, code] : {std::pair("10.0.0.0/24:80-90", "ok"),
                                    {"10.0.0.4:90", "ok"},
                                    {"10.0.0.4:90-91", "scope_exceeds"},
                                    {"10.0.0.4", "scope_exceeds"},
                                    {"10.0.0.0/23:80", "scope_exceeds"},
                                    {"10.0.0.3:80", "scope_exceeds"},
                                    {"[::]/0:80", "scope_exceeds"},
                                    {"/srv", "bad_scope"}}) {
    EXPECT_EQ(CodeOf(TryDelegate(held, "parent", {{scope}})), code) << scope;
  }
}

TEST_F(Delegating, APartThatThePolicyExcludesIsRefused) {
  Apply(Narrow());
  EXPECT_EQ(CodeOf(TryDelegate(TokenOf(root), "parent", {{"10.2.0.1"}})), "class_not_allowed");
}

TEST_F(Delegating, ExceptionsAreInheritedWhereTheyMatter) {
  const CapabilityId files = Mint("parent", kRead, {"/srv"}, {{"/srv/a/x", "/srv/b", "**/.env"}});
  const CapabilityId child = Delegate(files, "parent", {{"/srv/a"}, {{"/srv/a/y"}}});
  const ScopeSet expected = SetOf(kRead, {"/srv/a"}, {"/srv/a/y", "/srv/a/x", "**/.env"});
  EXPECT_EQ(At(child).scopes, expected);
  EXPECT_EQ(At(Delegate(child, "parent")).scopes, expected);
  EXPECT_EQ(CodeOf(TryDelegate(TokenOf(child), "parent", {{"/srv/a/.env/z"}})), "scope_exceeds");
  EXPECT_EQ(CodeOf(TryDelegate(TokenOf(child), "parent", {{}, {{"/srv"}}})), "bad_scope");
}

TEST_F(Delegating, AChildExpiresNoLaterThanItsParent) {
  const CapabilityId timed = Delegate(root, "parent", {.terms = {.ttl = 10s}});
  const BootTime deadline = now + 10 * kSecond;
  now += kSecond;
  const CapabilityId longer = Delegate(timed, "parent", {.terms = {.ttl = 1h}});
  EXPECT_EQ(At(longer).expires, deadline);
  EXPECT_EQ(At(Delegate(timed, "parent")).expires, deadline);
  EXPECT_EQ(At(Delegate(timed, "parent", {.terms = {.ttl = 1s}})).expires, now + kSecond);
  now = deadline - 1;
  EXPECT_EQ(State(longer), "live");
  now = deadline;
  EXPECT_EQ(State(longer), "expired");
  EXPECT_EQ(State(root), "live");
}

TEST_F(Delegating, SuspensionBindsOnlyTheHolderAndOnlyUntilResume) {
  Create("child");
  const CapabilityId child = Delegate(root, "child");
  Suspend("parent");
  EXPECT_EQ(CodeOf(TryVerify(token)), "suspended");
  EXPECT_EQ(State(child), "live");
  Suspend("parent", false);
  EXPECT_EQ(CodeOf(TryVerify(token)), "ok");
}

TEST_F(Delegating, AStaleTokenCannotLeaveThroughAGroupWhereItsClassIsFresh) {
  Create("other", "g");
  Publish(Narrow(R"(groups.g.classes."net:connect".allow = ["10.0.0.0/8"])"));
  Create("first");
  EXPECT_EQ(CodeOf(TryMint("other", kNet, {"10.2.0.1"})), "ok");
  EXPECT_EQ(CodeOf(TryDelegate(token, "other")), "stale_epoch");
  EXPECT_EQ(CodeOf(TryRemint(token, "other")), "stale_epoch");
}

TEST_F(Reminting, TakesAStaleTokenButNeverIntoAStaleOrDisallowedClass) {
  Publish(Narrow(R"(groups.none.classes."net:connect".allow = [])"));
  Create("new");
  Create("old", "default", 2);
  Create("barred", "none");
  EXPECT_EQ(CodeOf(TryVerify(token)), "stale_epoch");
  EXPECT_EQ(CodeOf(TryVerify(Must(TryRemint(token, "new")))), "ok");
  for (const auto& [receiver, code] :
       {std::pair("new", "ok"), {"old", "stale_epoch"}, {"barred", "class_not_allowed"}}) {
    EXPECT_EQ(CodeOf(TryRemint(token, receiver)), code);
    EXPECT_EQ(CodeOf(TryDelegate(token, receiver, {.remint = true})), code);
  }
}

TEST_F(Reminting, RevivesNothing) {
  const std::string timed = TokenOf(Mint("parent", kRaw, {}, {.ttl = 1s}));
  const std::string kept = TokenOf(Mint("parent", kRaw, {}, {.delegable = false}));
  Apply(Wide());
  now += kSecond;
  Revoke(root);
  EXPECT_EQ(CodeOf(TryRemint(token, "parent")), "revoked");
  EXPECT_EQ(CodeOf(TryRemint(timed, "parent")), "expired");
  EXPECT_EQ(CodeOf(TryDelegate(Must(TryRemint(kept, "parent")), "parent")), "not_delegable");
  Suspend("parent");
  EXPECT_EQ(CodeOf(TryRemint(kept, "parent")), "suspended");
}

TEST_F(Revoking, TakesTheSubtreeInOneCommitAndNothingElse) {
  Create("child");
  const CapabilityId branch = Delegate(root, "child");
  const CapabilityId sibling = Delegate(root, "child");
  const CapabilityId earlier = Delegate(branch, "child");
  const CapabilityId leaf = Delegate(Delegate(branch, "parent"), "child");
  Revoke(earlier);
  EXPECT_EQ(Commit(PlanRevoke(graph, kOperator, At(branch))).revoked.size(), 3);
  EXPECT_EQ(At(leaf).revoked_at, graph.fence());
  EXPECT_EQ(At(earlier).revoked_at, graph.fence() - 1);
  EXPECT_EQ(State(sibling), "live");
  EXPECT_EQ(State(root), "live");
  EXPECT_TRUE(PlanRevoke(graph, kOperator, At(branch)).revoked.empty());
}

TEST_F(Revoking, FollowsFromDestroyingTheHolderEvenOnceItIsForgotten) {
  Create("child");
  const CapabilityId child = Delegate(root, "child");
  const SandboxId id = Named("parent").id;
  Destroy("parent");
  EXPECT_EQ(State(child), "revoked");
  Create("parent");
  EXPECT_GT(Named("parent").id, Named("child").id);
  EXPECT_EQ(graph.ForgetSandbox(id), std::vector{root});
  EXPECT_EQ(CodeOf(TryDelegate(token, "parent")), "revoked");
}

TEST_F(Revoking, TheLatest256DeadOfEachSandboxStayKnown) {
  Create("other");
  const CapabilityId others = Mint("other", kRaw, {});
  Revoke(others);
  const CapabilityId timed = Mint("parent", kRaw, {}, {.ttl = 1s});
  Revoke(root);
  graph.NoteExpiries(now += kSecond);
  for (int dead = 2; dead < 256; ++dead) Revoke(Mint("parent", kRaw, {}));
  EXPECT_TRUE(graph.ForgetOldestDead().empty());
  Revoke(Mint("parent", kRaw, {}));
  Revoke(Mint("parent", kRaw, {}));
  EXPECT_EQ(graph.ForgetOldestDead(), (std::vector{root, timed}));
  EXPECT_EQ(graph.HeldBy(Named("parent").id).size(), 256);
  EXPECT_EQ(CodeOf(TryVerify(token)), "revoked");
  EXPECT_EQ(State(others), "revoked");
}

TEST_F(Rolling, AClassGoesStaleAtTheFirstBindingAndForGood) {
  const CapabilityId files = Mint("parent", kRead, {"/srv"});
  Publish(Narrow());
  EXPECT_EQ(State(root), "live");
  const Change first = Must(PlanCreate(graph, kOperator, {{}, "first"}, now));
  EXPECT_EQ(graph.Touched(first).size(), 2);
  Commit(first);
  EXPECT_EQ(State(root), "stale_epoch");
  EXPECT_EQ(State(files), "live");
  EXPECT_EQ(CodeOf(TryMint("parent", kNet, {"10.1.0.1"})), "stale_epoch");

  const SandboxId id = Named("first").id;
  Destroy("first");
  graph.ForgetSandbox(id);
  Publish(Wide());
  Create("second");
  EXPECT_EQ(State(root), "stale_epoch");
  Must(TryRebind("parent"));
  EXPECT_EQ(State(root), "live");
  EXPECT_EQ(CodeOf(TryVerify(token)), "stale_epoch");
}

TEST_F(Rolling, AnEpochThatNothingWasBoundToMakesNothingStale) {
  Publish(Narrow());
  Publish(Wide());
  Create("later");
  EXPECT_EQ(State(root), "live");
}

TEST_F(Rolling, StalenessIsByGroupWhicheverGroupIsBoundFirst) {
  Create("bird", "canary");
  const CapabilityId canary = Mint("bird", kNet, {"10.0.0.0/8"});
  Publish(Wide(R"(groups.canary.classes."net:connect".allow = ["10.1.0.0/16"])"));
  Create("first");
  EXPECT_EQ(State(canary), "stale_epoch");
  EXPECT_EQ(State(root), "live");
}

TEST_F(Rolling, PublishingNeedsForceOnlyToMakeSomethingNewlyStale) {
  EXPECT_EQ(CodeOf(TryPublish(Allowing("0.0.0.0/0"))), "ok");
  for (const std::string& policy : {Narrow(), Wide(kGate)}) {
    const auto refused = TryPublish(policy);
    ASSERT_EQ(CodeOf(refused), "force_required");
    EXPECT_EQ(FactOf<Texts>(refused, "sandboxes"), Texts{"parent"});
  }
  Publish(Narrow());
  Create("first");
  EXPECT_EQ(Named("parent").epoch, 2);
  EXPECT_EQ(CodeOf(TryPublish(Narrow())), "ok");
}

TEST_F(Rolling, APolicyUnderWhichNothingStartsNeedsForceAndSaysWhy) {
  const std::string reading = "classes.'fs:read'.allow = ['/usr']\n";
  const std::string running = reading + "classes.'fs:exec'.allow = ['/usr/bin']\n";
  for (const auto& [policy, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "no fs:read and no fs:exec"},
           {reading, "allows no fs:exec"},
           {reading + "classes.'fs:exec'.allow = ['/opt']", "no common path"},
           {running + "classes.'fs:exec'.requires = ['net:raw']", "allows no net:raw"},
           {running + "syscalls.deny = ['arch_prctl']", "arch_prctl"}}) {
    for (const bool apply : {false, true}) {
      const auto refused = TryPublish(policy, {.apply = apply});
      EXPECT_EQ(CodeOf(refused), "force_required");
      EXPECT_NE(DetailOf(refused).find(cause), std::string::npos) << DetailOf(refused);
    }
  }
  EXPECT_EQ(CodeOf(TryPublish(running, {.apply = true})), "ok");
  EXPECT_EQ(CodeOf(TryPublish("", {.apply = true, .force = true})), "ok");
}

TEST_F(Rolling, ApplyMovesEveryoneInOneCommitAndARollbackRestoresService) {
  Create("other", "g");
  const Fence before = graph.fence();
  Apply(Allowing("192.168.0.0/16"));
  EXPECT_EQ(graph.fence(), before + 1);
  EXPECT_EQ(Named("other").epoch, 3);
  EXPECT_EQ(State(root), "out_of_policy");
  Apply(Wide());
  EXPECT_EQ(State(root), "live");
}

TEST_F(Rolling, NumbersAndBindingsOnlyRise) {
  EXPECT_EQ(CodeOf(TryPublish(Wide(), {.number = 2})), "epoch_not_later");
  EXPECT_EQ(CodeOf(TryPublish(Wide(), {.if_latest = 1})), "epoch_changed");
  EXPECT_EQ(CodeOf(TryPublish(Wide(), {.number = uint64_t{1} << 53})), "limit");
  EXPECT_EQ(CodeOf(TryPublish(Wide(), {.number = 41, .if_latest = 2})), "ok");
  EXPECT_EQ(CodeOf(TryRebind("parent", 40)), "not_found");
  EXPECT_EQ(Must(TryRebind("parent")).first_binding, 41);
  EXPECT_EQ(CodeOf(TryRebind("parent", 2)), "epoch_not_later");
}

TEST_F(Rolling, AShorterListOutdatesOnlyTheFiltersThatAllowMore) {
  Create("idle");
  const std::string shorter = Wide(R"(syscalls.deny = ["ptrace"])");
  const SandboxId id = Named("parent").id;
  Apply(shorter);
  const Change move = Must(PlanPublish(graph, kOperator, EpochOf(shorter), {.apply = true}));
  EXPECT_EQ(CodeOf(CheckFilters(graph, move, {{id, {3}}})), "ok");
  const Result<Change> refused =
      CheckFilters(graph, move, {{id, {2, 3}}}).map([&] { return Change(move); });
  ASSERT_EQ(CodeOf(refused), "filter_outdated");
  EXPECT_EQ(FactOf<Texts>(refused, "sandboxes"), Texts{"parent"});
  EXPECT_EQ(FactOf<Texts>(refused, "syscalls"), Texts{"ptrace"});
}

TEST_F(Rolling, AGatedClassIsUsableWhileAnyPrerequisiteIs) {
  Apply(Wide(kGate));
  EXPECT_EQ(State(root), "prerequisite_missing");
  Mint("parent", kRaw, {}, {.ttl = 1s});
  const CapabilityId lasting = Mint("parent", kRaw, {});
  now += kSecond;
  EXPECT_EQ(State(root), "live");
  Revoke(lasting);
  EXPECT_EQ(State(root), "prerequisite_missing");
}

TEST_F(Creating, EachGrantIsACapabilityWithTheExceptionsThatFitIt) {
  Apply(Wide(fmt::format("{}\n{}", kGate, R"(profiles.p.grants = ["net:connect=10.1.0.0/16"])")));
  NewSandbox request{{.profiles = {"p"}, .terms = {{"10.1.2.3", "/srv/x"}}}, "new"};
  request.grants = {Must(ParseGrant("fs:read=/srv")), Must(ParseGrant("net:connect=10.2.0.1"))};
  EXPECT_EQ(CodeOf(TryCreate(request)), "prerequisite_missing");
  request.grants.insert(request.grants.end(), 2, Must(ParseGrant("net:raw")));
  const std::vector<Capability> minted = Must(TryCreate(request)).minted;
  ASSERT_EQ(minted.size(), 4);
  EXPECT_EQ(minted[0].scopes, SetOf(kNet, {"10.1.0.0/16"}, {"10.1.2.3"}));
  EXPECT_EQ(minted[1].scopes, SetOf(kRead, {"/srv"}, {"/srv/x"}));
  EXPECT_EQ(minted[2].scopes, SetOf(kNet, {"10.2.0.1"}));
}

TEST_F(Creating, ABadRequestNamesItsCause) {
  EXPECT_EQ(CodeOf(TryCreate({{}, "parent"})), "name_taken");
  EXPECT_EQ(CodeOf(TryCreate({{}, "a/b"})), "bad_request");
  EXPECT_EQ(CodeOf(TryCreate({.group = ""})), "bad_request");
  EXPECT_EQ(CodeOf(TryCreate({.epoch = 9})), "not_found");
  EXPECT_EQ(CodeOf(TryCreate({{.profiles = {"none"}}})), "not_found");
  EXPECT_EQ(CodeOf(TryCreate({{.terms = {{"/srv"}}}})), "bad_scope");
  EXPECT_EQ(CodeOf(TryMint("parent", kNet, {})), "bad_scope");
  EXPECT_EQ(CodeOf(TryMint("parent", kRaw, {"10.0.0.1"})), "bad_scope");
  EXPECT_EQ(CodeOf(Select(graph, kOperator, {.group = "misspelt"})), "not_found");
}

TEST(Limits, SandboxesCountUntilDestroyed) {
  World world({.sandboxes = 1});
  world.Create("a");
  EXPECT_EQ(CodeOf(world.TryCreate({{}, "b"})), "limit");
  world.Destroy("a");
  EXPECT_EQ(CodeOf(world.TryCreate({{}, "b"})), "ok");
}

TEST(Limits, LiveScopesAndExceptionsCountInACapabilityASandboxAndTheHost) {
  World world({.scopes = 4, .scopes_per_sandbox = 3, .scopes_per_capability = 2});
  world.Create("a");
  world.Create("b");
  EXPECT_EQ(CodeOf(world.TryMint("a", kRead, {"/a", "/b"}, {{"/a/x"}})), "limit");
  const CapabilityId two = world.Mint("a", kRead, {"/a"}, {{"/a/x"}});
  world.Mint("a", kRaw, {}, {.ttl = 1s});
  EXPECT_EQ(CodeOf(world.TryMint("a", kRaw, {})), "limit");
  EXPECT_EQ(CodeOf(world.TryDelegate(world.TokenOf(two), "b")), "limit");
  world.graph.NoteExpiries(world.now += kSecond);
  world.Delegate(two, "b");
  EXPECT_EQ(CodeOf(world.TryCreate({{.grants = {Must(ParseGrant("net:raw"))}}})), "limit");
  world.Revoke(two);
  EXPECT_EQ(world.graph.live_scopes(), 0);
}

TEST(Limits, DelegationGoes64Deep) {
  World world;
  world.Create("a");
  CapabilityId id = world.Mint("a", kRaw, {});
  for (int depth = 1; depth <= 64; ++depth) id = world.Delegate(id, "a");
  EXPECT_EQ(CodeOf(world.TryDelegate(world.TokenOf(id), "a")), "limit");
}

}  // namespace
}  // namespace capfence
