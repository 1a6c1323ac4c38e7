#include <gtest/gtest.h>

#include "tests/unit/graph/world.h"

namespace capfence {
namespace {

using namespace std::chrono_literals;

constexpr Class kRead = Class::kFsRead;

struct Family : testing::Test, World {
  Family() { Create("top"); }
};

TEST_F(Family, AGrantIsCutFromTheCapabilityThatLosesLeast) {
  Revoke(Mint("top", kRead, {"/srv"}));
  Mint("top", kRead, {"/srv"}, {.delegable = false});
  Mint("top", kRead, {"/srv"}, {.except = {"/srv/a/secret"}});
  Mint("top", kRead, {"/srv"}, {.ttl = 1min});
  const CapabilityId best = Mint("top", kRead, {"/srv"}, {.ttl = 1h});
  const Capability cut =
      Must(TryCreateChild("top", "child", {"fs:read=/srv/a"}, {.ttl = 2h})).minted.at(0);
  EXPECT_EQ(cut.parent, best);
  EXPECT_EQ(cut.expires, At(best).expires);

  // Only a grant by name reaches a device.
  const CapabilityId named = Mint("top", kRead, {"/srv/a"}, {.ttl = 1min});
  EXPECT_EQ(Must(TryCreateChild("top", "other", {"fs:read=/srv/a"})).minted.at(0).parent, named);
}

TEST_F(Family, AGrantThatCannotBeCutSaysWhyAndChangesNothing) {
  Revoke(Mint("top", kRead, {"/revoked"}));
  Mint("top", kRead, {"/expired"}, {.ttl = 1s});
  Mint("top", kRead, {"/kept"}, {.delegable = false});
  Mint("top", kRead, {"/fine"}, {.except = {"/fine/hidden"}});
  now += 2 * kSecond;
  const auto before = Describe(graph);
  for (const auto& [grant, code] :
       std::map<std::string, std::string>{{"fs:read=/revoked", "revoked"},
                                          {"fs:read=/expired", "expired"},
                                          {"fs:read=/kept", "not_delegable"},
                                          {"fs:read=/", "scope_exceeds"},
                                          {"fs:read=/fine/hidden/x", "scope_exceeds"},
                                          {"fs:write=/fine", "scope_exceeds"},
                                          {"net:raw", "scope_exceeds"}}) {
    EXPECT_EQ(CodeOf(TryCreateChild("top", "child", {"fs:read=/fine", grant})), code) << grant;
  }
  EXPECT_EQ(CodeOf(TryCreateChild("top", "a/b")), "bad_request");
  EXPECT_EQ(Describe(graph), before);
}

TEST_F(Family, AChildGetsOnlyAsMuchOfBaseAsItsParentStillHas) {
  const Change made = Must(TryCreate({{.terms = {.except = {"/etc/hosts", "/usr/secret"}},
                                       .base = {{kRead, PathScope{"/usr"}},
                                                {kRead, PathScope{"/etc/hosts"}},
                                                {Class::kFsExec, PathScope{"/usr"}}}},
                                      "based"}));
  Revoke(made.minted.at(1).id);
  const std::vector<Capability> base = Must(TryCreateChild("based", "child")).minted;
  ASSERT_EQ(base.size(), 1);
  EXPECT_EQ(base[0].parent, made.minted[0].id);
  EXPECT_EQ(base[0].scopes, SetOf(kRead, {"/usr"}, {"/usr/secret"}));
  EXPECT_TRUE(Must(TryCreateChild("top", "child")).minted.empty());
}

TEST_F(Family, DestroyedSandboxesCountUntilTheyAreForgotten) {
  std::vector<SandboxId> ended;
  for (int i = 0; i < 256; ++i) {
    ended.push_back(Must(TryCreateChild("top", "child")).sandboxes.at(0).id);
    Destroy("top/child");
  }
  EXPECT_EQ(CodeOf(TryCreateChild("top", "child")), "limit");
  graph.ForgetSandbox(ended.back());
  EXPECT_EQ(CodeOf(TryCreateChild("top", "child")), "ok");
}

TEST_F(Family, TheSearchForWhatToCutFromIsBounded) {
  for (int i = 0; i < 500; ++i) Mint("top", kRead, {"/srv"});
  std::vector<std::string> grants;
  grants.reserve(128);
  for (int i = 0; i < 128; ++i) grants.push_back("fs:read=/srv/" + std::to_string(i));
  EXPECT_EQ(CodeOf(TryCreateChild("top", "few", {grants[0], grants[1]})), "ok");
  EXPECT_EQ(CodeOf(TryCreateChild("top", "many", grants)), "limit");
}

TEST_F(Family, HasAtMost256SandboxesNestedAtMost16Deep) {
  std::string deepest = "top";
  for (int i = 0; i < 16; ++i, deepest += "/d") Must(TryCreateChild(deepest, "d"));
  EXPECT_EQ(CodeOf(TryCreateChild(deepest, "d")), "limit");
  for (int i = 16; i < 256; ++i) Must(TryCreateChild("top", std::to_string(i)));
  EXPECT_EQ(CodeOf(TryCreateChild("top/d", "more")), "limit");
  Destroy("top/d/d");
  EXPECT_EQ(graph.live_sandbox_count(), 1 + 256 - 15);
  EXPECT_EQ(CodeOf(TryCreateChild("top/d", "more")), "ok");
}

TEST_F(Family, ResumingAParentLeavesAChildThatWasSuspendedByName) {
  Must(TryCreateChild("top", "a"));
  Must(TryCreateChild("top", "b"));
  Suspend("top/a");
  Suspend("top");
  EXPECT_TRUE(Named("top/b").suspended);
  EXPECT_EQ(CodeOf(PlanSuspension(graph, kOperator, {&Named("top/b")}, ChangeKind::kResume)),
            "suspended");
  Suspend("top", false);
  EXPECT_TRUE(Named("top/a").suspended);
  EXPECT_FALSE(Named("top/b").suspended);
}

TEST_F(Family, ANameThatOnlyStartsLikeTheCallersIsNotBeneathIt) {
  Create("top2");
  Must(TryCreateChild("top2", "child"));
  Must(TryCreateChild("top", "top"));
  const Principal caller = Principal::Agent(Named("top"));
  EXPECT_EQ(CodeOf(FindSandbox(graph, caller, "top2/child")), "not_found");
  EXPECT_EQ(Must(FindSandbox(graph, caller, "top")), &Named("top"));
  EXPECT_EQ(Must(FindSandbox(graph, caller, "top/top"))->parent, caller.sandbox());
}

}  // namespace
}  // namespace capfence
