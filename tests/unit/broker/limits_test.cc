#include <gmock/gmock-matchers.h>
#include <gtest/gtest.h>

#include "broker/connection_limits.h"

namespace capfence::broker {
namespace {

using ::testing::EndsWith;

Caller From(uint64_t sandbox, uint64_t family) { return {sandbox, family}; }

size_t Fill(ConnectionLimits& limits, const Caller& caller) {
  size_t admitted = 0;
  while (limits.Acquire(caller)) ++admitted;
  return admitted;
}

std::string RefusalOf(ConnectionLimits& limits, const Caller& caller) {
  const Result<> admitted = limits.Acquire(caller);
  return !admitted && admitted.error().code == Code::kLimit ? admitted.error().detail : "";
}

TEST(Connections, ASandboxAndItsFamilyHaveALimitEach) {
  ConnectionLimits limits;
  for (uint64_t sandbox = 1; sandbox <= 4; ++sandbox)
    EXPECT_EQ(Fill(limits, From(sandbox, 1)), 256);
  EXPECT_THAT(RefusalOf(limits, From(1, 1)), EndsWith("a sandbox has at most 256"));
  EXPECT_THAT(RefusalOf(limits, From(5, 1)), EndsWith("sandboxes has at most 1024"));
  EXPECT_EQ(Fill(limits, From(6, 6)), 256);
  limits.Release(From(2, 1));
  EXPECT_EQ(Fill(limits, From(5, 1)), 1);
}

TEST(Connections, TheLastOfTheHostsAreForFamiliesWithFew) {
  ConnectionLimits limits;
  uint64_t next = 1;
  for (; next <= 12; ++next) EXPECT_EQ(Fill(limits, From(next, next)), 256);
  for (; next <= 12 + 256; ++next) {
    EXPECT_EQ(Fill(limits, From(next, next)), 4);
    if (next > 13) continue;
    EXPECT_THAT(RefusalOf(limits, From(next, next)), EndsWith("sandboxes has at most 4"));
  }
  EXPECT_THAT(RefusalOf(limits, From(next, next)), EndsWith("the host has at most 4096"));
  limits.Release(From(1, 1));
  EXPECT_EQ(Fill(limits, From(1, 1)), 0);
  EXPECT_EQ(Fill(limits, From(next, next)), 1);
}

}  // namespace
}  // namespace capfence::broker
