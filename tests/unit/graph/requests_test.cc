#include "graph/requests.h"

#include <gmock/gmock.h>

#include "tests/unit/graph/world.h"

namespace capfence {
namespace {

struct RequestsTest : testing::Test, World {
  RequestsTest() { Create("top"); }

  // Returns how many were taken.
  int Flood(const std::string& name) {
    int taken = 0;
    while (TryAsk(name, fmt::format("10.0.0.{}", taken + 1))) ++taken;
    return taken;
  }
  Principal As(std::string_view name) const { return Principal::Agent(Named(name)); }
};

TEST_F(RequestsTest, AFamilysFloodIsBoundedYetLeavesEachMemberOneAndOthersTheirPlace) {
  std::vector<int> taken;
  for (int i = 0; i < 6; ++i) {
    Must(TryCreateChild("top", std::to_string(i)));
    taken.push_back(Flood(fmt::format("top/{}", i)));
  }
  EXPECT_THAT(taken, testing::ElementsAre(8, 8, 8, 8, 1, 1));
  EXPECT_EQ(CodeOf(TryAsk("top/5", "10.9.9.9")), "limit");
  EXPECT_EQ(Flood("top"), 8);

  Create("quiet");
  const uint64_t last = Ask("quiet", "10.0.0.1");
  EXPECT_EQ(ListRequests(graph, kOperator, false).at(1)->id, last);
}

TEST_F(RequestsTest, DecidedOnesAreForgottenOldestFirstAndAPendingOneNever) {
  const uint64_t pending = Ask("top", "10.1.0.0");
  const uint64_t oldest = Ask("top", "10.1.0.1");
  Deny(oldest);
  for (size_t i = 0; i < kRequestsKept; ++i) Deny(Ask("top", fmt::format("10.0.0.{}", i)));
  EXPECT_EQ(graph.RequestsOf(Named("top").id).size(), kRequestsKept);
  EXPECT_EQ(CodeOf(FindRequest(graph, kOperator, oldest)), "not_found");
  EXPECT_EQ(CodeOf(FindRequest(graph, kOperator, pending)), "ok");
}

TEST_F(RequestsTest, OnlySomebodyAboveDecidesAndOnlyOnce) {
  Mint("top", Class::kNetConnect, {"10.0.0.0/24"});
  for (const char* name : {"child", "sibling"}) Must(TryCreateChild("top", name));
  const uint64_t id = Ask("top/child", "10.0.0.0/8");
  EXPECT_EQ(CodeOf(TryApprove(As("top/child"), id)), "forbidden");
  EXPECT_EQ(CodeOf(TryApprove(As("top/sibling"), id)), "not_found");
  EXPECT_EQ(CodeOf(TryApprove(Principal::User(1000, "alice"), id)), "not_found");
  EXPECT_EQ(CodeOf(TryApprove(As("top"), id)), "scope_exceeds");
  EXPECT_EQ(CodeOf(TryApprove(kOperator, id, {"11.0.0.1"})), "scope_exceeds");
  EXPECT_NE(Must(TryApprove(As("top"), id, {"10.0.0.1"})).minted.at(0).parent, 0);
  EXPECT_EQ(CodeOf(TryApprove(kOperator, id)), "bad_request");
}

TEST_F(RequestsTest, AccessThatComesInAnotherWayApprovesOnlyTheRequestsThatItCovers) {
  Create("other");
  const uint64_t covered = Ask("top", "10.0.0.1");
  const uint64_t excepted = Ask("top", "10.0.0.2");
  const uint64_t wider = Ask("top", "10.0.0.0/8");
  const uint64_t elsewhere = Ask("other", "10.0.0.1");
  const auto pending = [&] {
    std::vector<uint64_t> ids;
    for (const AccessRequest* one : ListRequests(graph, kOperator, false)) ids.push_back(one->id);
    return ids;
  };
  Mint("top", Class::kNetBind, {"10.0.0.0/24"});
  EXPECT_THAT(pending(), testing::SizeIs(4));
  const CapabilityId given =
      Mint("top", Class::kNetConnect, {"10.0.0.0/24"}, {.except = {"10.0.0.2"}});
  EXPECT_THAT(pending(), testing::UnorderedElementsAre(excepted, wider, elsewhere));
  EXPECT_THAT(graph.FindRequest(covered)->granted, testing::ElementsAre(given));

  const uint64_t narrower = Ask("top", "10.1.0.1");
  EXPECT_EQ(Must(TryApprove(kOperator, wider)).covered_requests.at(0).id, narrower);
  EXPECT_THAT(pending(), testing::UnorderedElementsAre(excepted, elsewhere));
}

TEST_F(RequestsTest, ARequestWaitsForAllItsScopesAndForADeviceByItsOwnName) {
  const uint64_t id =
      Must(TryCommit(PlanAsk(
               graph, As("top"),
               Must(ReadRequest(graph, As("top"), Class::kFsRead, {"/dev/kvm", "/srv"}, "")), now)))
          .fence;
  Mint("top", Class::kFsRead, {"/srv"});
  EXPECT_EQ(graph.FindRequest(id)->state, RequestState::kPending);
  Mint("top", Class::kFsRead, {"/dev"});
  EXPECT_EQ(graph.FindRequest(id)->state, RequestState::kPending);
  const CapabilityId device = Mint("top", Class::kFsRead, {"/dev/kvm"});
  EXPECT_EQ(graph.FindRequest(id)->state, RequestState::kApproved);
  EXPECT_THAT(graph.FindRequest(id)->granted, testing::ElementsAre(device));
}

TEST_F(RequestsTest, ALongReasonIsRefused) {
  EXPECT_EQ(CodeOf(TryAsk("top", "10.0.0.1", std::string(kMostReasonBytes + 1, 'x'))), "limit");
  EXPECT_EQ(CodeOf(TryAsk("top", "10.0.0.1", std::string(kMostReasonBytes, 'x'))), "ok");
}

}  // namespace
}  // namespace capfence
