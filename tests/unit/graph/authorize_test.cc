#include <gtest/gtest.h>

#include "tests/unit/graph/world.h"

namespace capfence {
namespace {

struct Authorization : testing::Test, World {
  Authorization() {
    Create("top");
    Create("other");
    Must(TryCreateChild("top", "agent"));
    Must(TryCreateChild("top", "sibling"));
    Must(TryCreateChild("top/agent", "child"));
  }

  // The answers about itself, its child, its parent, a sibling, a stranger, and no sandbox at all.
  std::string Answers(const Principal& principal, Action action) const {
    std::string codes;
    for (const char* name : {"top/agent", "top/agent/child", "top", "top/sibling", "other", ""}) {
      const SandboxId id = *name != '\0' ? Named(name).id : 0;
      codes += CodeOf(Authorize(principal, action, ActionTarget::Of(graph, id))) + " ";
    }
    return codes;
  }
};

TEST_F(Authorization, AnAgentActsOnlyDownwards) {
  const Principal agent = Principal::Agent(Named("top/agent"));
  EXPECT_EQ(Answers(agent, Action::kSee), "ok ok not_found not_found not_found not_found ");
  EXPECT_EQ(Answers(agent, Action::kControl),
            "forbidden ok not_found not_found not_found not_found ");
  EXPECT_EQ(Answers(agent, Action::kUseTokenOf),
            "ok not_holder not_holder not_holder not_holder not_holder ");
  EXPECT_EQ(Answers(agent, Action::kDelegateTo),
            "not_holder ok not_holder not_holder not_holder not_holder ");
  EXPECT_EQ(Answers(agent, Action::kRemintFor),
            "ok ok not_holder not_holder not_holder not_holder ");
}

TEST_F(Authorization, AUserActsOnNothingOfTheOperators) {
  const Principal user = Principal::User(1000, "alice");
  for (const Action action : {Action::kSee, Action::kControl})
    EXPECT_EQ(Answers(user, action),
              "not_found not_found not_found not_found not_found not_found ");
  for (const Action action : {Action::kUseTokenOf, Action::kDelegateTo, Action::kRemintFor})
    EXPECT_EQ(Answers(user, action),
              "not_holder not_holder not_holder not_holder not_holder not_holder ");
  EXPECT_TRUE(ListSandboxes(graph, user).empty());
}

TEST_F(Authorization, WhatNeedsRootIsOnlyTheOperatorsAndOnlyAnAgentAsks) {
  const std::set<Action> of_root = {Action::kAdminister, Action::kSetQuotas,
                                    Action::kDeferEnforcement, Action::kFollowLinks};
  for (auto number = static_cast<int>(Action::kSee);
       number <= static_cast<int>(Action::kFollowLinks); ++number) {
    const auto action = static_cast<Action>(number);
    EXPECT_EQ(May(kOperator, action), action != Action::kAsk) << number;
    EXPECT_EQ(May(Principal::User(1000, "alice"), action),
              action != Action::kAsk && !of_root.contains(action))
        << number;
    EXPECT_EQ(May(Principal::Agent(Named("top")), action), action < Action::kAdminister) << number;
  }
}

}  // namespace
}  // namespace capfence
