#include "graph/users.h"

#include <gtest/gtest.h>

#include "tests/unit/graph/world.h"

namespace capfence {
namespace {

struct UsersTest : testing::Test, World {
  UsersTest() : World({.user_sandboxes = 2, .user_entries = 3}) {}

  Result<Change> TryCreateAs(const Principal& user, const NewSandbox& request) {
    return TryCommit(PlanCreate(graph, user, request, now));
  }

  const Principal alice = Principal::User(1000, "alice");
  const Principal bob = Principal::User(1001, "bob");
};

TEST_F(UsersTest, EachHasAQuotaOfSandboxesThatChildrenCountTowards) {
  Must(TryCreateAs(alice, {.name = "a"}));
  Must(TryCreateChild("a@alice", "child"));
  EXPECT_EQ(CodeOf(TryCreateAs(alice, {.name = "b"})), "limit");
  EXPECT_EQ(CodeOf(TryCreateChild("a@alice", "second")), "limit");
  EXPECT_EQ(CodeOf(TryCreateAs(bob, {.name = "a"})), "ok");
  Destroy("a@alice/child");  // Its tasks may linger, so it counts until it is forgotten.
  EXPECT_EQ(CodeOf(TryCreateAs(alice, {.name = "b"})), "limit");
}

TEST_F(UsersTest, AndOneOfEntries) {
  for (const char* name : {"a", "b"}) Must(TryCreateAs(alice, {.name = name}));
  Must(TryCreateAs(bob, {.name = "a"}));
  Mint("a@alice", Class::kNetConnect, {"10.0.0.1", "10.0.0.3", "10.0.0.5"});
  EXPECT_EQ(CodeOf(TryMint("b@alice", Class::kNetConnect, {"10.0.0.7"})), "limit");
  EXPECT_EQ(CodeOf(TryMint("a@bob", Class::kNetConnect, {"10.0.0.7"})), "ok");
}

}  // namespace
}  // namespace capfence
