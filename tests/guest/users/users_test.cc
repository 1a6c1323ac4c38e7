// A user owns what they make, sees nothing else, and gains nothing through the daemon.
#include <fcntl.h>
#include <sys/stat.h>

#include <future>

#include "tests/guest/broker/client.h"
#include "tests/guest/files/tree.h"
#include "tests/guest/users/fixture.h"

namespace capfence::test {
namespace {

namespace fs = std::filesystem;

class Users : public UserTest {
 protected:
  const Account bob{capfenced, "bob"};
};

TEST_F(Users, AMemberRunsConfinedAsThemselvesAndNobodyElseRuns) {
  EXPECT_EQ(alice.Transcript(R"sh(mkdir work; echo mine | tee work/file >other
    capfence run --name first --ro work -- bash -c '
      id -un; grep -E "^(CapPrm|NoNewPrivs)" /proc/self/status; cat work/file other')sh"),
            "alice\nCapPrm:\t0000000000000000\nNoNewPrivs:\t1\nmine\n"
            "cat: other: Operation not permitted\n");
  const std::vector<Json> denials = capfenced.TakeRecords("denied");
  ASSERT_FALSE(denials.empty());
  EXPECT_EQ(denials.back().Text("sandbox"), "first@alice");
  EXPECT_EQ(denials.back().Text("object"), "/home/alice/other");
  EXPECT_EQ(denials.back().Number("owner"), alice.uid());

  const Account carol(capfenced, "carol", Account::Group::kOutsider);
  EXPECT_THAT(carol.Transcript("capfence run -- true"),
              HasSubstr("sudo usermod -aG capfence carol"));
}

TEST_F(Users, NoneSeesOrChangesAnothersSandboxesSecretsOrRecords) {
  const uint64_t earlier = capfenced.Get("/v1/status").Number("audit_seq");
  capfenced.Create("operators");
  const std::string hers = CreateAs(alice, "agent");
  const std::string his = CreateAs(bob, "agent");
  const Held held = capfenced.Mint(hers, "net:connect", {"127.0.0.2"});
  Agent agent(capfenced, hers);
  EXPECT_EQ(agent.Call(Probe, Address("127.0.0.3", 9)), -EPERM);
  const std::string request = fmt::format(
      "/v1/requests/{}",
      agent.Ask("POST", "/v1/requests", {{"class", "fs:read"}, {"scopes", List({"/srv"})}})
          .Number("id"));
  {
    const CallingAs caller(alice.uid());
    capfenced
        .Post("/v1/secrets",
              {{"name", "key"}, {"hosts", List({"api.test"})}, {"value", "made up 1"}})
        .Ok();
    EXPECT_THAT(capfenced.Get("/v1/denials").Dump(), HasSubstr("127.0.0.3"));
    EXPECT_THAT(capfenced.Get(fmt::format("/v1/audit?after={}", earlier)).Dump(),
                HasSubstr("127.0.0.3"));
  }
  const std::string before = capfenced.State();
  {
    const CallingAs caller(bob.uid());
    for (const char* list : {"sandboxes", "capabilities", "denials", "requests?all=true", "secrets",
                             "audit", "status"}) {
      const std::string reply = capfenced.Get(fmt::format("/v1/{}", list)).Ok().Dump();
      for (const char* word : {"alice", "operators", "127.0.0.", "api.test"})
        EXPECT_THAT(reply, Not(HasSubstr(word))) << list;
    }
    for (const std::string& target :
         {RouteOf(hers), "/v1/capabilities/" + held.id, std::string("/v1/secrets/key")})
      EXPECT_EQ(capfenced.Request("DELETE", target).body.Code(), "not_found") << target;
    for (const std::string& target : {RouteOf(hers) + "/launch", RouteOf("operators") + "/launch",
                                      request + "/approve", request + "/deny"})
      EXPECT_EQ(capfenced.Post(target, {}).Code(), "not_found") << target;
    EXPECT_EQ(capfenced.Post(RouteOf(hers) + "/grant", {{"grants", List({"fs:read=/"})}}).Code(),
              "not_found");
    EXPECT_EQ(capfenced.Post("/v1/actions/suspend", {{"names", List({hers})}}).Code(), "not_found");
    EXPECT_EQ(capfenced.TryMint(hers, "fs:read", {"/"}).Code(), "not_found");
    EXPECT_EQ(capfenced.TryDelegate(held.token, his).Code(), "not_holder");
    EXPECT_EQ(capfenced.TryCreate("thief", {{"secrets", List({"key"})}}).Code(), "not_found");
    EXPECT_EQ(capfenced.TryCreate("second@alice").Code(), "bad_request");
  }
  EXPECT_EQ(capfenced.State(), before);
  {
    const CallingAs caller(bob.uid());
    capfenced.Post("/v1/actions/destroy", {{"group", "default"}}).Ok();
  }
  EXPECT_EQ(capfenced.Get("/v1/sandboxes").Objects("sandboxes").size(), 2);
  const CallingAs caller(alice.uid());
  capfenced.Request("DELETE", "/v1/secrets/key").body.Ok();
}

TEST_F(Users, APassLetsInOnlyItsOwnUserAndOnlyOnce) {
  const Ticket ticket = capfenced.AskToEnter(CreateAs(alice, "agent")).ticket;
  const auto enters = [&](uid_t real, uid_t effective, bool with_thread = false) {
    const pid_t child = Checked(fork(), "fork");
    if (child != 0) return AwaitExit(child) == 0;
    if (with_thread) std::thread(pause).detach();
    _exit(setresuid(real, effective, real) == 0 && EnterSandbox(ticket, {}).value_or(false) ? 0
                                                                                            : 1);
  };

  EXPECT_FALSE(enters(bob.uid(), bob.uid()));
  EXPECT_FALSE(enters(0, 0));
  EXPECT_FALSE(enters(bob.uid(), alice.uid()));
  EXPECT_FALSE(enters(alice.uid(), alice.uid(), true));
  EXPECT_TRUE(enters(alice.uid(), alice.uid()));
  EXPECT_FALSE(enters(alice.uid(), alice.uid()));
}

TEST_F(Users, AGrantGivesNoFileOrLinkThatTheUidCouldNotReach) {
  ASSERT_EQ(
      bob.Transcript("echo his >file; ln -s /srv/hidden-target link; git init -q hidden-repo"), "");
  EXPECT_EQ(alice.Transcript("capfence run --grant fs:read=/ -- cat /home/bob/file /etc/shadow"),
            "cat: /home/bob/file: Permission denied\ncat: /etc/shadow: Permission denied\n");

  const CallingAs caller(alice.uid());
  capfenced.Create("agent", {{"read_only", List({"/home/bob/link"})}});
  capfenced.Mint("agent", "fs:read", {"/home/bob/link"}, {{"except", List({"/home/bob/link/x"})}});
  EXPECT_THAT(capfenced.Show("agent").Dump(), Not(HasSubstr("hidden")));
  EXPECT_THAT(capfenced.TryCreate("other", {{"read_write", List({"/home/bob"})}}).Text("detail"),
              HasSubstr("reads no files for a user"));
  EXPECT_EQ(
      capfenced
          .Post("/v1/sandboxes/agent/check", {{"class", "fs:read"}, {"object", "/home/bob/link"}})
          .Code(),
      "forbidden");
  EXPECT_EQ(
      capfenced.Post("/v1/sandboxes/agent/vsock", {{"path", "/etc/v"}, {"uid", 0}, {"gid", 0}})
          .Code(),
      "forbidden");
  EXPECT_EQ(capfenced.Post("/v1/sandboxes/agent/launch", {{"enforce_at", "/usr/bin/true"}}).Code(),
            "forbidden");
  EXPECT_EQ(capfenced.TryCreate("other", {{"max_tasks", 5}}).Code(), "forbidden");
  EXPECT_THAT(
      capfenced.TryCreate("other", {{"private_net", true}, {"network_of", 1}}).Text("detail"),
      HasSubstr("that they have made"));
}

TEST_F(Users, TheDaemonRemovesOfAScratchFolderOnlyWhatTheUserCould) {
  const std::string name = CreateAs(alice, "agent", {{"scratch", true}});
  const std::string folder = capfenced.Post(RouteOf(name) + "/launch", {}).Text("scratch");
  ASSERT_EQ(
      alice.Transcript(
          "capfence exec agent -- bash -c 'cd $TMPDIR; mkdir hers; touch hers/file; chmod 0 hers'"),
      "");
  fs::create_directory(folder + "/home/roots");
  WriteFile(folder + "/home/roots/file", "kept");
  capfenced.Act("destroy", name);
  Await("her files to go", [&] { return !fs::exists(folder + "/tmp"); });

  EXPECT_EQ(ContentOf(folder + "/home/roots/file"), "kept");
}

// A routing rule stands for any firewall that goes by uid.
TEST_F(Users, TheBrokerReachesOnlyAddressesThatTheUidCould) {
  SetUpNames();
  const Server server(SOCK_STREAM, kPublicAddress);
  const std::string script =
      fmt::format("capfence run --connect example.test -- curl -s -m 60 http://example.test:{}",
                  server.address().port());
  const Process client(alice.Command(script));
  const Fd accepted = server.Accept();
  const std::string sockets = OutputOf({"ss", "-Htne", "dst", server.address().Text()});
  EXPECT_THAT(sockets, HasSubstr(fmt::format("uid:{} ", alice.uid())));

  // The broker is in the host's network, which a user who is in another can't reach.
  EXPECT_THAT(Process(Concat({"unshare", "--net"}, alice.Command(script + " 2>&1"))).Wait().out,
              HasSubstr("network"));
  EXPECT_TRUE(server.IsQuiet());
}

TEST_F(Users, ThePolicyIsTheirCeilingAndTheyStartNoRoll) {
  ApplyDefaultWith(
      "[users.alice]\ngroup = 'staff'\n[groups.staff.classes.'net:connect']\nallow = "
      "['127.0.0.2']");
  const uint64_t bound = capfenced.Get("/v1/status").Number("epoch");
  const uint64_t published = capfenced.ForcePublish(kOpenNetwork);
  {
    const CallingAs caller(bob.uid());
    EXPECT_EQ(
        capfenced.Create("agent", {{"grants", List({"net:connect=127.0.0.3"})}}).Text("group"),
        "default");
  }
  const CallingAs caller(alice.uid());
  const Json made = capfenced.Create("agent", {{"grants", List({"net:connect=127.0.0.2"})}});
  EXPECT_EQ(made.Text("group"), "staff");
  EXPECT_EQ(made.Number("epoch"), bound);
  EXPECT_EQ(capfenced.TryMint("agent", "net:connect", {"127.0.0.3"}).Code(), "class_not_allowed");
  EXPECT_EQ(capfenced.TryCreate("other", {{"group", "default"}}).Code(), "forbidden");
  EXPECT_EQ(capfenced.TryCreate("other", {{"epoch", published}}).Code(), "forbidden");
  EXPECT_EQ(capfenced.Post("/v1/actions/rebind", {{"names", List({"agent"})}}).Code(), "forbidden");
  EXPECT_EQ(capfenced.TryApply(kOpenNetwork).Code(), "forbidden");
}

TEST_F(Users, RootsCommandInAUsersSandboxRunsAsThatUser) {
  const std::string name = CreateAs(alice, "agent");
  EXPECT_EQ(capfenced.Cli({"exec", name, "--", "id", "-un"}).out, "alice\n");
  EXPECT_THAT(capfenced.Cli({"exec", name, "--user", "bob", "--", "id"}).err,
              HasSubstr("run as that user"));
}

}  // namespace
}  // namespace capfence::test
