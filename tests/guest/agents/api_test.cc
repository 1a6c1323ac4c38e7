// Nothing that an agent sends gets it more than it holds, or tells it of other sandboxes.
#include <fcntl.h>

#include "tests/guest/agents/agent.h"

namespace capfence::test {
namespace {

namespace fs = std::filesystem;

Strings Column(const Json& reply, std::string_view list, std::string_view key) {
  Strings column;
  for (const Json& item : reply.Objects(list)) column.push_back(item.Text(key));
  return column;
}

class AgentApi : public GuestTest {
 protected:
  void SetUp() override {
    GuestTest::SetUp();
    capfenced.Create("parent", {{"base", false}});
    capfenced.Create("stranger", {{"base", false}});
    own.emplace(capfenced.Mint("parent", "net:connect", {"127.0.0.0/24"}));
    foreign.emplace(capfenced.Mint("stranger", "net:connect", {"127.0.9.0/24"}));
    agent.emplace(capfenced, "parent");
    agent->TryCreate("child").Ok();
  }

  std::optional<Held> own;
  std::optional<Held> foreign;
  std::optional<Agent> agent;
};

TEST_F(AgentApi, DelegatesToAChildAndRevokesThat) {
  Puppet child(capfenced, "parent/child");
  const Address peer("127.0.0.2", 9);
  EXPECT_EQ(child.Try(Probe, peer), NoCapability("net:connect", peer.Text()));
  const Held given(agent->TryDelegate(own->token, "child", {{"scopes", List({"127.0.0.2"})}}));
  EXPECT_EQ(capfenced.TakeRecords("delegate").at(0)["caller"], "parent");
  EXPECT_EQ(child.Try(Probe, peer), kAllowed);
  EXPECT_EQ(child.Try(Probe, Address("127.0.0.3", 9)), NoCapability("net:connect", "127.0.0.3:9"));

  EXPECT_EQ(agent->Ask("DELETE", "/v1/capabilities/" + given.id).Number("revoked"), 1);
  EXPECT_EQ(child.Try(Probe, peer), Denied("revoked", given, peer.Text()));
  EXPECT_EQ(agent->Try(Probe, peer), kAllowed);
}

TEST_F(AgentApi, ATokenIsOfUseOnlyToItsHolderAndOnlyDownwards) {
  Agent child(capfenced, "parent/child");
  const Held given(agent->TryDelegate(own->id, "parent/child"));
  const std::string state = capfenced.State();
  std::string forged = own->token;
  forged[forged.size() / 2] = forged[forged.size() / 2] == 'A' ? 'B' : 'A';
  EXPECT_EQ(agent->TryDelegate("cf1_", "stranger").Code(), "malformed");
  EXPECT_EQ(agent->TryDelegate(forged, "stranger").Code(), "forged");
  for (const std::string& token : {foreign->token, foreign->id, given.token}) {
    EXPECT_EQ(agent->TryDelegate(token, "child").Code(), "not_holder");
    EXPECT_EQ(agent->Ask("POST", "/v1/tokens/remint", {{"token", token}, {"for", "child"}}).Code(),
              "not_holder");
    EXPECT_EQ(agent->Ask("POST", "/v1/tokens/verify", {{"token", token}}).Code(), "not_holder");
  }
  EXPECT_EQ(agent->TryDelegate(own->token, "stranger").Code(), "not_holder");
  EXPECT_EQ(agent->TryDelegate(own->token, "parent").Code(), "not_holder");
  EXPECT_EQ(child.TryDelegate(given.token, "parent").Code(), "not_holder");
  EXPECT_EQ(agent->TryDelegate(own->token, "child", {{"scopes", List({"127.0.0.0/8"})}}).Code(),
            "scope_exceeds");
  EXPECT_EQ(capfenced.State(), state);

  // It comes before `revoked`, which would tell of another's capability.
  capfenced.Revoke(*foreign);
  EXPECT_EQ(agent->TryDelegate(foreign->token, "child").Code(), "not_holder");
}

TEST_F(AgentApi, AnEpochMismatchIsMendedByReminting) {
  capfenced.Apply(ConnectOnlyTo("127.0.0.2"));
  const Json refused = agent->TryDelegate(own->token, "child");
  EXPECT_EQ(refused.Code(), "epoch_mismatch");
  const Json fresh =
      agent->Ask("POST", "/v1/tokens/remint", {{"token", own->token}, {"for", "child"}});
  EXPECT_EQ(agent->TryDelegate(fresh.Text("token"), "child").Texts("usable"),
            Strings({"127.0.0.2"}));
}

TEST_F(AgentApi, WhatIsNotItsOwnLooksJustAsIfItDidNotExist) {
  const auto replies = [&] {
    return Strings{agent->Ask("GET", "/v1/sandboxes/stranger").Dump(),
                   agent->Ask("DELETE", "/v1/sandboxes/stranger").Dump(),
                   agent->Ask("POST", "/v1/sandboxes/stranger/launch").Dump(),
                   agent->Ask("GET", "/v1/capabilities?sandbox=stranger").Dump(),
                   agent->Ask("GET", "/v1/capabilities/" + foreign->id).Dump(),
                   agent->Ask("DELETE", "/v1/capabilities/" + foreign->id).Dump(),
                   agent->Ask("GET", "/v1/denials?sandbox=stranger").Dump(),
                   agent->Ask("GET", "/v1/denials").Dump(),
                   agent->TryDelegate(own->token, "stranger").Dump(),
                   agent->TryDelegate(foreign->id, "child").Dump()};
  };
  EXPECT_EQ(Puppet(capfenced, "stranger").Call(Probe, Address("127.0.0.2", 9)), -EPERM);
  const Strings while_it_lives = replies();
  EXPECT_EQ(Column(agent->Ask("GET", "/v1/sandboxes"), "sandboxes", "name"),
            Strings({"parent", "parent/child"}));
  EXPECT_EQ(Column(agent->Ask("GET", "/v1/capabilities"), "capabilities", "id"),
            Strings({own->id}));
  EXPECT_FALSE(agent->Ask("GET", "/v1/status").Has("sandboxes"));
  EXPECT_EQ(Agent(capfenced, "parent/child").Ask("GET", "/v1/sandboxes/parent").Code(),
            "not_found");

  EXPECT_EQ(capfenced.Verify(foreign->token).Code(), "ok");
  capfenced.Act("destroy", "stranger");
  Await("it to be forgotten",
        [&] { return capfenced.Get("/v1/capabilities/" + foreign->id).Code() == "not_found"; });
  EXPECT_EQ(replies(), while_it_lives);
}

TEST_F(AgentApi, TheRestIsForTheOperator) {
  const Held direct = capfenced.Mint("parent/child", "net:raw");
  const std::string state = capfenced.State();
  const std::vector<std::tuple<std::string, std::string, Fields>> requests = {
      {"POST", "/v1/capabilities", {{"sandbox", "parent"}, {"class", "net:raw"}}},
      {"POST", "/v1/epochs", {{"text", ""}}},
      {"POST", "/v1/keys", {}},
      {"POST", "/v1/policy/diff", {{"text", ""}}},
      {"POST", "/v1/actions/resume", {{"names", List({"parent"})}}},
      {"POST", "/v1/actions/suspend", {{"names", List({"child"})}}},
      {"POST", "/v1/actions/rebind", {{"names", List({"child"})}}},
      {"POST", "/v1/actions/destroy", {{"group", "default"}, {"names", nullptr}}},
      {"POST", "/v1/sandboxes/parent/launch", {}},
      {"POST", "/v1/sandboxes/child/check", {{"class", "net:raw"}, {"object", nullptr}}},
      {"POST", "/v1/sandboxes", {{"name", "x"}, {"learn", true}}},
      {"POST", "/v1/sandboxes", {{"name", "x"}, {"group", "canary"}}},
      {"POST", "/v1/sandboxes", {{"name", "x"}, {"epoch", 1}}},
      {"DELETE", "/v1/sandboxes/parent", {}},
      {"DELETE", "/v1/capabilities/" + own->id, {}},
      {"DELETE", "/v1/capabilities/" + direct.id, {}},
      {"DELETE", "/v1/keys/1", {}},
      {"GET", "/v1/audit", {}},
      {"GET", "/v1/epochs/latest", {}},
      {"GET", "/metrics", {}}};
  for (const auto& [method, target, body] : requests) {
    EXPECT_EQ(agent->Ask(method, target, body).Code(), "forbidden") << method << " " << target;
  }
  EXPECT_EQ(capfenced.State(), state);
}

TEST_F(AgentApi, AConnectionSpeaksOnlyForTheSandboxThatMadeIt) {
  const Fd untagged = ConnectToPath(capfenced.AgentSocketPath());
  const std::string request = RequestText("GET", "/v1/status");
  send(untagged.get(), request.data(), request.size(), MSG_NOSIGNAL);
  EXPECT_EQ(ReadReply(untagged).body.Code(), "forbidden");

  const Fd connection = agent->Connect();
  EXPECT_EQ(agent->Try(Send, agent->Pass(connection.get())), kAllowed);
  for (const char* name : {"stranger", "parent/child"}) {
    capfenced.Mint(name, "unix:connect", {"/"});
    Puppet other(capfenced, name);
    EXPECT_EQ(other.Try(Send, other.Pass(connection.get())), Isolated("Unix socket"));
  }

  const Fd outliving = agent->Connect();
  capfenced.Act("destroy", "parent");
  capfenced.Create("parent");
  send(outliving.get(), request.data(), request.size(), MSG_NOSIGNAL);
  EXPECT_EQ(ReadReply(outliving).body.Code(), "forbidden");
}

TEST_F(AgentApi, AnIdempotencyKeyIsItsSandboxsOwn) {
  const auto create = [](Agent& by) {
    return by.Ask("POST", "/v1/sandboxes", {{"name", "once"}, {"base", false}},
                  "Idempotency-Key: k\r\n");
  };
  const Json first = create(*agent).Ok();
  EXPECT_EQ(create(*agent).Dump(), first.Dump());
  Agent stranger(capfenced, "stranger");
  EXPECT_EQ(create(stranger)["name"], "stranger/once");
}

TEST_F(AgentApi, AnEmptyListOfScopesDelegatesNothing) {
  const Held held = capfenced.Mint("parent", "net:connect", {"127.0.0.0/8"});
  agent->TryCreate("taker", {{"base", false}, {"scratch", false}}).Ok();
  EXPECT_EQ(agent->TryDelegate(held.token, "taker", {{"scopes", List({})}}).Code(), "bad_scope");
  EXPECT_EQ(agent->TryDelegate(held.token, "taker").Texts("scopes"), Strings({"127.0.0.0/8"}));
}

TEST_F(AgentApi, NoPartOfAChunkedRequestIsWithoutALimit) {
  const std::string head =
      "POST /v1/sandboxes HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n";
  const std::string filler(70'000, 'x');
  EXPECT_EQ(agent->AskOnce(head + "2\r\n{}\r\n0\r\nX: y\r\n\r\n").Code(), "ok");
  for (const std::string& rest : {"0\r\nX: " + filler + "\r\n\r\n", "1;" + filler}) {
    EXPECT_EQ(agent->AskOnce(head + rest).Code(), "bad_request");
    EXPECT_EQ(capfenced.Exchange(head + rest).body.Code(), "bad_request");
  }
}

TEST_F(AgentApi, TheDaemonReadsNoSymlinkForIt) {
  const std::string top = MakeTemporaryDirectory();
  fs::create_symlink("/its-target", top + "/link");
  capfenced.Mint("parent", "fs:read", {top});
  const Json reply =
      agent->TryCreate("reader", {{"grants", List({"fs:read=" + top + "/link"})}, {"base", false}});
  EXPECT_EQ(reply.Objects("capabilities").at(0).Texts("scopes"), Strings({top + "/link"}));
  EXPECT_THAT(reply.Dump(), Not(HasSubstr("its-target")));
}

}  // namespace
}  // namespace capfence::test
