// Cases in which somebody uses capfence without sudo, under the policy that a new host has.
#pragma once

#include "policy/parser.h"
#include "tests/guest/agents/agent.h"

namespace capfence::test {

class UserTest : public GuestTest {
 protected:
  void SetUp() override {
    ApplyDefaultWith("");
    capfenced.TakeRecords();
  }

  void ApplyDefaultWith(std::string_view more) const {
    const std::string text = fmt::format("{}\n{}", DefaultPolicyText(), more);
    capfenced.Post("/v1/epochs", {{"text", text}, {"apply", true}, {"force", true}}).Ok();
  }

  // Returns its full name.
  std::string CreateAs(const Account& owner, std::string_view name, Fields options = {}) const {
    const CallingAs caller(owner.uid());
    return capfenced.Create(name, std::move(options)).Text("name");
  }

  // Returns the one request that is waiting, once there is one.
  Json AwaitRequest() const {
    std::vector<Json> requests;
    Await("a request",
          [&] { return !(requests = capfenced.Get("/v1/requests").Objects("requests")).empty(); });
    EXPECT_EQ(requests.size(), 1);
    return requests.front();
  }

  const Account alice{capfenced, "alice"};
};

}  // namespace capfence::test
