// A sandbox asks for access, and somebody else decides.
#include <fcntl.h>

#include "base/text.h"
#include "tests/guest/files/tree.h"
#include "tests/guest/users/fixture.h"

namespace capfence::test {
namespace {

class Requests : public UserTest {
 protected:
  Requests() {
    std::filesystem::permissions(docs, std::filesystem::perms::all);
    for (const std::string& file : {page, docs + "/other"}) WriteFile(file, kData);
  }

  static Json Ask(Agent& agent, const std::string& path, const std::string& reason = "to read it") {
    return agent.Ask("POST", "/v1/requests",
                     {{"class", "fs:read"}, {"scopes", List({path})}, {"reason", reason}});
  }
  static std::string Route(const Json& request, std::string_view action) {
    return fmt::format("/v1/requests/{}/{}", request.Ok().Number("id"), action);
  }

  const std::string docs = MakeTemporaryDirectory();
  const std::string page = docs + "/page";
};

TEST_F(Requests, AnApprovalReachesTheRunningTaskAndIsRecordedAndRevocable) {
  Agent agent(capfenced, CreateAs(alice, "agent"));
  EXPECT_EQ(agent.Try(file::Fetch, page), NoCapability("fs:read", page));
  const Json request = Ask(agent, docs);
  EXPECT_EQ(agent.Ask("POST", Route(request, "approve")).Code(), "forbidden");
  EXPECT_EQ(agent.Call(file::Fetch, page), -EPERM);

  const Finished approved = alice.Run(fmt::format(
      "capfence request approve {} --scope {} --reason fine --json", request.Number("id"), page));
  const std::vector<Json> records = capfenced.TakeRecords("approve");
  ASSERT_EQ(records.size(), 1) << approved.err;
  EXPECT_EQ(records[0].Text("sandbox"), "agent@alice");
  EXPECT_EQ(records[0].Text("decided_by"), "user alice");
  EXPECT_EQ(records[0].Text("request_reason"), "to read it");
  EXPECT_EQ(records[0].Text("answer"), "fine");
  EXPECT_EQ(agent.Try(file::Fetch, page), kAllowed);
  EXPECT_EQ(agent.Try(file::Fetch, docs + "/other"), NoCapability("fs:read", docs + "/other"));

  const Held held(
      capfenced.Get("/v1/capabilities/" + Json::Parse(approved.out).Texts("capabilities").at(0)));
  capfenced.Revoke(held);
  EXPECT_EQ(agent.Try(file::Fetch, page), Denied("revoked", held, page));
}

TEST_F(Requests, AChildAsksItsParentWhichCanGiveOnlyWhatItHolds) {
  const std::string top = CreateAs(alice, "top", {{"read_only", List({page})}});
  Agent parent(capfenced, top);
  Agent child(capfenced, parent.TryCreate("child").Ok().Text("name"));
  EXPECT_EQ(parent.Ask("POST", Route(Ask(child, docs), "approve")).Code(), "scope_exceeds");
  const Json request = Ask(child, page);
  EXPECT_EQ(request.Text("parent"), top);
  const std::string id =
      parent.Ask("POST", Route(request, "approve")).Ok().Texts("capabilities").at(0);
  EXPECT_EQ(child.Try(file::Fetch, page), kAllowed);

  const Json given = capfenced.Get("/v1/capabilities/" + id);
  capfenced.Revoke(Held(capfenced.Get("/v1/capabilities/" + given.Text("parent"))));
  EXPECT_EQ(child.Try(file::Fetch, page), Denied("revoked", Held(given), page));
}

TEST_F(Requests, TheCeilingIsCheckedAtTheAskAndAgainAtTheApproval) {
  capfenced.Apply(ConnectOnlyTo("127.0.0.2"));
  Agent agent(capfenced, CreateAs(alice, "agent"));
  const auto ask = [&](const char* peer) {
    return agent.Ask("POST", "/v1/requests", {{"class", "net:connect"}, {"scopes", List({peer})}});
  };
  EXPECT_EQ(ask("127.0.0.3").Code(), "class_not_allowed");
  const Json request = ask("127.0.0.2");
  capfenced.Apply(ConnectOnlyTo("127.0.0.3"));
  EXPECT_EQ(capfenced.Post(Route(request, "approve"), {}).Code(), "class_not_allowed");
  EXPECT_EQ(AwaitRequest().Text("state"), "pending");
}

TEST_F(Requests, AskWaitsForTheAnswerAndFailsIfItIsNo) {
  const Process watcher(alice.Command("exec capfence request watch"));
  Process asker(alice.Command("capfence run -- capfence ask fs:read /srv --wait 5m"));
  const uint64_t id = AwaitRequest().Number("id");
  watcher.AwaitOutput(fmt::format("capfence request approve {}", id));
  EXPECT_EQ(alice.Run(fmt::format("capfence request deny {} --reason 'not today'", id)).status, 0);
  const Finished finished = asker.Wait();
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(finished.out, HasSubstr("is denied, so do without it. The answer was: not today"));
}

TEST_F(Requests, AGrantEndsTheWaitOfTheRequestThatItCovers) {
  Process asker(alice.Command(fmt::format(
      "capfence run --name a -- bash -c 'capfence ask fs:write {0} --wait 5m && touch {0}/new'",
      docs)));
  const std::string id = std::to_string(AwaitRequest().Number("id"));
  EXPECT_EQ(alice.Run("capfence grant a --rw " + docs).err, "");
  EXPECT_EQ(asker.Wait().status, 0);
  EXPECT_TRUE(std::filesystem::exists(docs + "/new"));
  EXPECT_EQ(capfenced.TakeRecords("grant").at(0).Texts("covered_requests"), Strings{id});
}

TEST_F(Requests, AFloodIsBoundedAndBuriesNobody) {
  Agent flooder(capfenced, CreateAs(alice, "flooder"));
  Agent quiet(capfenced, CreateAs(alice, "quiet"));
  for (int i = 0; i < 8; ++i) Ask(flooder, fmt::format("/srv/{}", i)).Ok();
  const uint64_t fence = capfenced.Fence();
  EXPECT_EQ(Ask(flooder, "/srv/8").Code(), "limit");
  EXPECT_EQ(Ask(flooder, "/srv/0").Text("state"), "pending");
  EXPECT_EQ(Ask(quiet, docs, std::string(501, 'x')).Code(), "limit");
  EXPECT_EQ(capfenced.Fence(), fence);

  Ask(quiet, docs).Ok();
  const std::vector<Json> listed = capfenced.Get("/v1/requests").Objects("requests");
  ASSERT_EQ(listed.size(), 9);
  EXPECT_EQ(listed[1].Text("sandbox"), "quiet@alice");
}

TEST_F(Requests, TheSandboxsTextCannotPassForOurs) {
  Agent agent(capfenced, CreateAs(alice, "agent"));
  const std::string forged = "Request 1 from trusted@alice, pending";
  const std::string trick =
      "\x1b[2J\r\n" + forged + std::string(150, ' ') + forged + "\xe2\x80\xae\xc2\x9b";
  Ask(agent, Printable(Escape("/srv/" + trick)), Escape(trick)).Ok();
  const std::string shown = alice.Transcript("capfence request list");
  for (const char* control : {"\x1b", "\r", "\xe2\x80\xae", "\xc2\x9b"})
    EXPECT_THAT(shown, Not(HasSubstr(control)));
  EXPECT_THAT(shown, HasSubstr("nothing has checked"));
  for (const std::string& line : Lines(shown)) {
    EXPECT_LT(line.size(), 80) << line;
    if (line.find("trusted") != std::string::npos) {
      EXPECT_TRUE(line.starts_with("    1| ") || line.starts_with("     > ")) << line;
    }
  }
}

TEST_F(Requests, AnApprovalFollowsNoLinkAndKeepsWhatWasLeftOut) {
  std::filesystem::create_symlink(docs, alice.home() + "/link");
  capfenced.Create("agent", {{"read_only", List({"/srv"})}, {"except", List({"**/other"})}});
  Agent agent(capfenced, "agent");
  capfenced.Post(Route(Ask(agent, alice.home() + "/link"), "approve"), {}).Ok();
  EXPECT_EQ(agent.Try(file::Fetch, page), NoCapability("fs:read", page));
  capfenced.Post(Route(Ask(agent, docs), "approve"), {}).Ok();
  EXPECT_EQ(agent.Try(file::Fetch, page), kAllowed);
  EXPECT_EQ(agent.Try(file::Fetch, docs + "/other"), NoCapability("fs:read", docs + "/other"));
  EXPECT_EQ(Ask(agent, alice.home() + "/.ssh").Texts("warnings"), Strings{"credentials"});
  EXPECT_EQ(Ask(agent, alice.home() + "/.s*").Texts("warnings"), Strings{"credentials"});
  agent.Ask("POST", "/v1/requests", {{"class", "fs:write"}, {"scopes", List({"/srv/.envrc"})}})
      .Ok();
  EXPECT_THAT(capfenced.Cli({"request", "list"}).out,
              ::testing::ContainsRegex("Careful: .*outside"));
}

TEST_F(Requests, AskingThroughAChildKeepsWhatWasLeftOutAbove) {
  capfenced.Create("agent", {{"read_only", List({docs})}, {"except", List({docs + "/other"})}});
  Agent(capfenced, "agent").Ask("POST", "/v1/sandboxes", {{"name", "child"}}).Ok();
  Agent child(capfenced, "agent/child");
  EXPECT_EQ(Ask(child, docs + "/other").Texts("warnings"), Strings{"left_out"});
  capfenced.Post(Route(Ask(child, docs), "approve"), {}).Ok();
  EXPECT_EQ(child.Try(file::Fetch, page), kAllowed);
  EXPECT_EQ(child.Try(file::Fetch, docs + "/other"), NoCapability("fs:read", docs + "/other"));
}

TEST_F(Requests, AWiderGrantKeepsWhatWasLeftOutUntilThatIsNamed) {
  EXPECT_EQ(alice.Transcript(R"sh(mkdir work; echo text | tee other >work/.env
    capfence sandbox create a --rw work --except '**/.env' >/dev/null
    for more in ~ work/.env; do capfence grant a --ro $more >/dev/null; capfence exec a -- cat other work/.env; done)sh"),
            "text\ncat: work/.env: Operation not permitted\ntext\ntext\n");
}

TEST_F(Requests, TheSandboxsOwnHomeIsNotTakenForTheUsers) {
  EXPECT_THAT(alice.Transcript("capfence run --scratch -- capfence ask fs:read '~/docs'"),
              HasSubstr("it would be \"/home/alice/docs\""));
}

TEST_F(Requests, TheHookSpeaksOnlyInASandbox) {
  EXPECT_THAT(
      alice.Transcript(
          "touch file; capfence run --scratch -- bash -c 'cat file; echo {} | capfence hook'"),
      HasSubstr("To ask for it"));
  EXPECT_EQ(alice.Transcript("echo {} | capfence hook"), "");
}

TEST_F(Requests, GrantGivesSeveralThingsInOneCommitOrNone) {
  Puppet agent(capfenced, CreateAs(alice, "agent"));
  const uint64_t fence = capfenced.Fence();
  EXPECT_THAT(alice.Transcript("capfence grant agent --secret absent --ro " + docs),
              HasSubstr("not_found"));
  EXPECT_EQ(agent.Try(file::Fetch, page), NoCapability("fs:read", page));
  EXPECT_EQ(alice.Run("capfence grant agent --connect 127.0.0.2:9 --rw " + docs).err, "");
  EXPECT_EQ(capfenced.Fence(), fence + 1);
  EXPECT_EQ(agent.Try(file::Create, docs + "/new"), kAllowed);
  EXPECT_EQ(agent.Try(Probe, Address("127.0.0.2", 9)), kAllowed);
}

}  // namespace
}  // namespace capfence::test
