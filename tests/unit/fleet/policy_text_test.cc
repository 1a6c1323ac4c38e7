#include "fleet/records.h"

#include <gtest/gtest.h>

#include "tests/unit/graph/world.h"

namespace capfence::fleet {
namespace {

constexpr std::string_view kHiding =
    "classes.'fs:read' = {allow = ['/'], deny = ['/a']}\nclasses.'fs:write'.allow = ['/']";

Policy AsAnotherHostReadsIt(const Epoch& epoch) {
  const Epoch shared = FromSharedText(SharedText(epoch));
  EXPECT_EQ(shared.text, epoch.text);
  return Must(ParsePublishedPolicy(shared.text, 2, shared.deny_reach, {}));
}

TEST(PolicyText, WhatTheFirstReleaseWouldMisreadIsMarkedAndKeepsItsMeaning) {
  for (const std::string_view text : std::initializer_list<std::string_view>{
           kHiding, "classes.'fs:read' = {allow = ['/'], deny = ['**/*.pem']}",
           "classes.'net:connect' = {allow = ['10.0.0.0/8'], deny = ['10.1.0.1']}\n"
           "groups.g.classes.'net:connect'.allow = ['10.1.0.0/16']"}) {
    const Epoch epoch = EpochOf(text);
    EXPECT_FALSE(ParsePolicy(SharedText(epoch))) << text;
    EXPECT_TRUE(AsAnotherHostReadsIt(epoch).CeilingFor("g").rules ==
                epoch.policy.CeilingFor("g").rules)
        << text;
  }
}

TEST(PolicyText, AnyOtherTravelsAsItIs) {
  EXPECT_EQ(SharedText(EpochOf(DefaultPolicyText())), DefaultPolicyText());
  const Epoch released = FromSharedText(kHiding);
  EXPECT_EQ(released.deny_reach, DenyReach::kOwnTable);
  EXPECT_EQ(SharedText(released), kHiding);
}

}  // namespace
}  // namespace capfence::fleet
