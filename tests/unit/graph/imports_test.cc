#include "graph/imports.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "graph/verdict.h"
#include "tests/unit/graph/world.h"

namespace capfence {
namespace {

using namespace std::chrono_literals;
using Ids = std::set<CapabilityId>;

constexpr Class kConnect = Class::kNetConnect;
constexpr Class kRaw = Class::kNetRaw;
constexpr CapabilityId kRemoteParent = 0xea57;

constexpr std::string_view kWide = R"(
classes."net:connect".allow = ["10.0.0.0/8"]
classes."net:raw" = {})";
constexpr std::string_view kGated = R"(
classes."net:connect" = {allow = ["10.0.0.0/16"], requires = ["net:raw"]}
classes."net:raw" = {})";

// Epoch 2 is kWide, and the lease has ten seconds left.
struct Imports : testing::Test, World {
  Imports() {
    Apply(kWide);
    Create("a");
    graph.SetLease(now + 10 * kSecond);
  }

  Import Offer(CapabilityId id, const std::string& receiver, Class cls = kConnect) const {
    return {.parent = {.id = kRemoteParent,
                       .cls = cls,
                       .scopes = cls == kRaw ? Everything(cls) : SetOf(cls, {"10.0.0.0/8"}),
                       .depth = 2,
                       .origin = Interned("east")},
            .giver = {.name = "east:giver", .group = "default"},
            .token_epoch = Named(receiver).epoch,
            .receiver = receiver,
            .request = {.terms = {.id = id}}};
  }
  CapabilityId Receive(const Import& import) {
    return Commit(PlanImport(graph, import, now)).minted.at(0).id;
  }
  Verdict Connect(std::string_view name) const {
    return Judge(graph, Named(name), kConnect, SetOf(kConnect, {"10.0.0.1:80"}).allow.at(0), false,
                 now);
  }
};

auto FactOf(const Change& change, std::string_view name) {
  const auto fact = std::ranges::find(change.facts, name, &Fact::name);
  if (fact == change.facts.end()) throw std::runtime_error(fmt::format("no fact {}", name));
  return fact->value;
}

TEST_F(Imports, HaveTheFleetsIdAndNoMoreThanTheirParent) {
  Import import = Offer(7, "a");
  import.parent.expires = now + 60 * kSecond;
  import.parent.scopes = SetOf(kConnect, {"10.0.0.0/8"}, {"10.1.1.0/24"});
  import.request = {{"10.1.0.0/16"}, {.ttl = 1h, .id = 7}};
  const Change change = Commit(PlanImport(graph, import, now));
  EXPECT_EQ(change.event(), "delegate");
  EXPECT_EQ(std::get<std::string>(FactOf(change, "from")), "east:giver");
  EXPECT_EQ(std::get<std::string>(FactOf(change, "origin")), "east");
  EXPECT_EQ(graph.imports(), Ids{7});
  EXPECT_EQ(At(7).parent, kRemoteParent);
  EXPECT_EQ(At(7).holder, Named("a").id);
  EXPECT_EQ(At(7).depth, 3);
  EXPECT_EQ(At(7).expires, now + 60 * kSecond);
  EXPECT_EQ(At(7).scopes, SetOf(kConnect, {"10.1.0.0/16"}, {"10.1.1.0/24"}));
}

TEST_F(Imports, AreRefusedInTheOrderOfTheChecks) {
  Import import = Offer(Mint("a", kRaw, {}), "a");
  Publish(kGated);
  Create("b");
  import.parent.expires = now;
  import.parent.scopes = SetOf(kConnect, {"10.9.0.0/16"});
  import.parent.depth = 64;
  import.receiver = "nobody";
  import.token_epoch = 1;
  import.request.scopes = {"11.0.0.1"};
  const auto code = [&] { return CodeOf(PlanImport(graph, import, now)); };

  EXPECT_EQ(code(), "name_taken");
  import.request.terms.id = 7;
  EXPECT_EQ(code(), "expired");
  import.parent.expires = now + 1;
  EXPECT_EQ(code(), "not_found");
  import.receiver = "a";
  EXPECT_EQ(code(), "epoch_mismatch");
  import.request.remint = true;
  EXPECT_EQ(code(), "stale_epoch");
  import.receiver = "b";
  EXPECT_EQ(code(), "class_not_allowed");
  import.parent.scopes = SetOf(kConnect, {"10.0.0.0/8"});
  EXPECT_EQ(code(), "scope_exceeds");
  import.request.scopes = {"10.0.0.1"};
  EXPECT_EQ(code(), "prerequisite_missing");
  Mint("b", kRaw, {});
  EXPECT_EQ(code(), "limit");
  import.parent.depth = 63;
  EXPECT_EQ(code(), "ok");
}

TEST_F(Imports, PassTheirOriginToEveryDescendant) {
  Create("b");
  const CapabilityId passed = Delegate(Receive(Offer(7, "a")), "b");
  const Capability cut = Must(TryCreateChild("b", "c", {"net:connect=10.0.0.1"})).minted.at(0);
  EXPECT_EQ(At(passed).origin.text(), "east");
  EXPECT_EQ(cut.origin.text(), "east");
  EXPECT_EQ(graph.imports(), Ids{7});
  EXPECT_EQ(LineageOf(graph, cut), (std::vector<CapabilityId>{cut.id, passed, 7}));
  EXPECT_EQ(At(Delegate(Mint("a", kRaw, {}), "b")).origin.text(), "");
}

TEST_F(Imports, LapseWithTheLeaseAndComeBackWithIt) {
  Create("b");
  const CapabilityId passed = Delegate(Receive(Offer(7, "a")), "b");
  now = graph.lease() - 1;
  EXPECT_EQ(State(7), "live");
  EXPECT_EQ(Connect("a").reason, CF_ALLOWED);
  EXPECT_EQ(Connect("a").until, graph.lease());
  ++now;
  EXPECT_EQ(State(7), "lease_lapsed");
  EXPECT_EQ(State(passed), "lease_lapsed");
  EXPECT_EQ(Connect("b").reason, CF_LEASE_LAPSED);
  EXPECT_EQ(Connect("b").capability, passed);
  graph.SetLease(now + 1);
  EXPECT_EQ(State(passed), "live");
  EXPECT_EQ(Connect("b").reason, CF_ALLOWED);
}

TEST_F(Imports, ALapseHidesASuspensionButNoExpiryOrRevocation) {
  Import import = Offer(7, "a");
  import.request.terms.ttl = 1min;
  Receive(import);
  const auto reasons = [this] {
    return fmt::format("{} {}", State(7), NameOf(Connect("a").reason));
  };
  Suspend("a");
  now = graph.lease();
  EXPECT_EQ(reasons(), "lease_lapsed lease_lapsed");
  now = At(7).expires;
  EXPECT_EQ(reasons(), "expired expired");
  Revoke(7);
  EXPECT_EQ(reasons(), "revoked revoked");
}

TEST_F(Imports, ALocalCapabilityWinsOverALapsedOne) {
  Receive(Offer(7, "a"));
  const CapabilityId local = Mint("a", kConnect, {"10.0.0.1"});
  Receive(Offer(8, "a"));
  now = graph.lease();
  const Verdict verdict = Connect("a");
  EXPECT_EQ(verdict.reason, CF_ALLOWED);
  EXPECT_EQ(verdict.capability, local);
  EXPECT_EQ(verdict.until, kNever);
  EXPECT_EQ(Must(TryCreateChild("a", "b", {"net:connect=10.0.0.1"})).minted.at(0).parent, local);
  Revoke(local);
  EXPECT_EQ(Connect("a").reason, CF_LEASE_LAPSED);
}

TEST_F(Imports, ALeasedPrerequisiteIsMissingAfterALapse) {
  Apply(kGated);
  Receive(Offer(7, "a", kRaw));
  const CapabilityId local = Mint("a", kConnect, {"10.0.0.1"});
  EXPECT_EQ(Connect("a").until, graph.lease());
  now = graph.lease();
  EXPECT_EQ(State(local), "prerequisite_missing");
  EXPECT_EQ(Connect("a").reason, CF_PREREQUISITE_MISSING);
  EXPECT_EQ(CodeOf(TryMint("a", kConnect, {"10.0.0.2"})), "prerequisite_missing");
  Mint("a", kRaw, {});
  EXPECT_EQ(State(local), "live");
  EXPECT_EQ(Connect("a").until, kNever);
}

TEST_F(Imports, ALocalPrerequisiteServesThroughALapseThoughALeasedOneWouldLastLonger) {
  Apply(kGated);
  Mint("a", kRaw, {}, {.ttl = 1h});
  const CapabilityId local = Mint("a", kConnect, {"10.0.0.1"});
  Receive(Offer(7, "a", kRaw));
  now = graph.lease();
  EXPECT_EQ(State(local), "live");
  EXPECT_EQ(Connect("a").reason, CF_ALLOWED);
}

TEST_F(Imports, AreRevokedWithTheirDescendantsInOneCommit) {
  Create("b");
  const CapabilityId passed = Delegate(Receive(Offer(7, "a")), "b");
  Receive(Offer(8, "b"));
  Receive(Offer(9, "b"));
  const Fence fence = graph.fence() + 1;
  const Change change = Commit(PlanRevokeImports(graph, {7, 8}));
  EXPECT_EQ(change.event(), "revoke");
  EXPECT_TRUE(change.only_restricts);
  EXPECT_EQ(std::get<uint64_t>(FactOf(change, "revoked")), 3);
  EXPECT_EQ(std::get<Texts>(FactOf(change, "imports")),
            (Texts{FormatCapabilityId(7), FormatCapabilityId(8)}));
  EXPECT_EQ(graph.fence(), fence);
  for (const CapabilityId id : Ids{7, 8, passed}) EXPECT_EQ(At(id).revoked_at, fence);
  EXPECT_EQ(graph.imports(), Ids{9});
}

TEST_F(Imports, AnAgentCannotRevokeWhatAnotherHostGaveItsChild) {
  Must(TryCreateChild("a", "b"));
  Receive(Offer(7, "a/b"));
  const CapabilityId passed = Delegate(Receive(Offer(8, "a")), "a/b");
  EXPECT_EQ(CodeOf(Authorize(Principal::Agent(Named("a")), Action::kRevoke,
                             ActionTarget::Of(graph, At(7)))),
            "forbidden");
  EXPECT_EQ(CodeOf(Authorize(Principal::Agent(Named("a")), Action::kRevoke,
                             ActionTarget::Of(graph, At(passed)))),
            "ok");
  EXPECT_EQ(CodeOf(Authorize(kOperator, Action::kRevoke, ActionTarget::Of(graph, At(7)))), "ok");
}

struct Adoption : Imports {};

TEST_F(Adoption, OfAPublishedEpochNeedsNoForceAndMakesNothingStaleUntilItIsBound) {
  const CapabilityId held = Mint("a", kConnect, {"10.0.0.1"});
  EXPECT_EQ(Commit(PlanAdopt(graph, EpochOf(kGated, 42), false)).event(), "publish");
  EXPECT_EQ(graph.epochs().Latest().number, 42);
  EXPECT_EQ(State(held), "live");
  EXPECT_TRUE(Commit(PlanBinding(graph, 42)).only_restricts);
  EXPECT_EQ(Named("a").epoch, 2);
  EXPECT_EQ(State(held), "stale_epoch");
}

TEST_F(Adoption, OfAnAppliedEpochMovesOnlyEarlierSandboxes) {
  Commit(PlanAdopt(graph, EpochOf(kWide, 50), false));
  Create("later");
  const Change change = Commit(PlanAdopt(graph, EpochOf(kGated, 42), true));
  EXPECT_EQ(change.event(), "apply");
  EXPECT_EQ(change.sandboxes.size(), 1);
  EXPECT_EQ(Named("a").epoch, 42);
  EXPECT_EQ(Named("later").epoch, 50);
}

TEST_F(Adoption, OfAnAppliedEpochBindsItEvenWithNoSandboxToMove) {
  Destroy("a");
  EXPECT_EQ(Commit(PlanAdopt(graph, EpochOf(kGated, 42), true)).sandboxes.size(), 0);
  EXPECT_EQ(NamesOf(graph.epochs().Stale(2, "default")), Texts{"net:connect"});
}

}  // namespace
}  // namespace capfence
