// The real `capfence` program: its commands and exit statuses, and `run` and `exec`.
#include <fcntl.h>

#include <algorithm>

#include "tests/guest/harness/fixture.h"

namespace capfence::test {
namespace {

class Cli : public GuestTest {
 protected:
  Json JsonOf(const Strings& arguments, int status = 0, const Launch& launch = {}) {
    const Finished finished = capfenced.Cli(Concat(arguments, {"--json"}), launch);
    EXPECT_EQ(finished.status, status) << finished.out << finished.err;
    return Json::Parse(finished.out);
  }

  static std::string FileOf(std::string_view rules) {
    const std::string path = MakeTemporaryDirectory() + "/policy.toml";
    WriteFile(path, PolicyWith(rules));
    return path;
  }
};

TEST_F(Cli, CarriesATokenAcrossARoll) {
  const uint64_t old = JsonOf({"policy", "apply", FileOf(kOpenNetwork)}).Number("epoch");
  EXPECT_EQ(JsonOf({"sandbox", "create", "parent"}).Number("epoch"), old);
  const Held token(JsonOf({"cap", "mint", "parent", "net:connect", "127.0.0.0/8"}));
  const std::string narrower = FileOf(ConnectOnlyTo("127.0.0.1"));
  EXPECT_EQ(JsonOf({"policy", "diff", narrower}).Texts("stale_sandboxes"), Strings({"parent"}));
  EXPECT_EQ(JsonOf({"policy", "publish", narrower}, 1).Code(), "force_required");
  EXPECT_EQ(JsonOf({"policy", "publish", narrower, "--force"}).Number("epoch"), old + 1);
  JsonOf({"sandbox", "create", "child", "--group", "tenant"});

  const Json refused = JsonOf({"cap", "delegate", token.token, "--to", "child"}, 1);
  EXPECT_EQ(refused.Code(), "epoch_mismatch");
  EXPECT_EQ(refused["retryable"], true);
  EXPECT_EQ(refused.Number("token_epoch"), old);
  const Json reminted =
      JsonOf({"cap", "remint", "-", "--for", "child"}, 0, {.input = token.token + "\n"});
  const Json delegated = JsonOf({"cap", "delegate", reminted.Text("token"), "--to", "child"});
  EXPECT_EQ(delegated.Texts("usable"), Strings({"127.0.0.1"}));
  EXPECT_EQ(delegated.Number("fence"), capfenced.Fence());

  EXPECT_EQ(JsonOf({"sandbox", "rebind", "parent"}).Number("epoch"), old + 1);
  EXPECT_EQ(JsonOf({"cap", "revoke", token.id}).Number("revoked"), 2);
  EXPECT_EQ(JsonOf({"cap", "verify", delegated.Text("token")}, 1).Code(), "revoked");
  EXPECT_EQ(JsonOf({"sandbox", "destroy", "--group", "tenant"}).Texts("sandboxes"),
            Strings({"child"}));
}

TEST_F(Cli, TermsReachTheCapability) {
  capfenced.Create("agent");
  const Json minted = JsonOf({"cap", "mint", "agent", "net:connect", "127.0.0.0/8", "[::1]:80",
                              "--except", "127.0.0.3", "--ttl", "1h", "--no-delegate"});
  EXPECT_EQ(minted.Texts("scopes"), Strings({"127.0.0.0/8", "[::1]:80"}));
  EXPECT_EQ(minted.Texts("except"), Strings({"127.0.0.3"}));
  EXPECT_TRUE(minted["expires"].is_string());
  EXPECT_EQ(minted["delegable"], false);
}

TEST_F(Cli, AHostNameIsNoException) {
  const Strings create = {"sandbox", "create", "agent", "--connect", "127.0.0.0/8", "--except"};
  EXPECT_EQ(JsonOf(Concat(create, {"localhost"}), 2).Code(), "bad_scope");
  EXPECT_EQ(capfenced.Get("/v1/sandboxes/agent").Code(), "not_found");
  JsonOf(Concat(create, {"127.0.0.1"}));
}

TEST_F(Cli, TheBaseProfileIsThreeOrdinaryCapabilities) {
  EXPECT_TRUE(JsonOf({"sandbox", "create", "bare", "--no-base"}).Objects("capabilities").empty());
  const std::vector<Json> base = JsonOf({"sandbox", "create", "agent"}).Objects("capabilities");
  Strings classes;
  for (const Json& capability : base) {
    EXPECT_EQ(capability["base"], true);
    classes.push_back(capability.Text("class"));
  }
  ASSERT_EQ(classes, Strings({"fs:read", "fs:write", "fs:exec"}));

  const auto open_to_read = [](const char* path) { return open(path, O_RDONLY | O_CLOEXEC); };
  Puppet agent(capfenced, "agent");
  EXPECT_EQ(agent.Try(open_to_read, "/etc/passwd"), kAllowed);
  EXPECT_EQ(agent.Try(open_to_read, "/etc"), NoCapability("fs:read", "/etc"));
  const Held reading(base.front());
  capfenced.Revoke(reading);
  EXPECT_EQ(agent.Try(open_to_read, "/etc/passwd"), Denied("revoked", reading, "/etc/passwd"));
}

TEST_F(Cli, EveryViewSpeaksTextAndJson) {
  capfenced.Create("agent");
  const Held capability = capfenced.Mint("agent", "net:connect", {"127.0.0.2"});
  const std::string epoch = std::to_string(capfenced.Show("agent").Number("epoch"));
  const std::vector<std::pair<Strings, std::string>> views = {
      {{"status"}, epoch},
      {{"policy", "list"}, epoch},
      {{"policy", "show"}, "net:connect"},
      {{"sandbox", "list"}, "agent"},
      {{"sandbox", "show", "agent"}, capability.id},
      {{"cap", "list", "agent"}, capability.id},
      {{"cap", "show", capability.id}, "127.0.0.2"},
      {{"cap", "tree"}, capability.id},
  };
  for (const auto& [arguments, shown] : views) {
    const Finished text = capfenced.Cli(arguments);
    EXPECT_EQ(text.status, 0) << text.err;
    EXPECT_THAT(text.out, HasSubstr(shown));
    EXPECT_THAT(JsonOf(arguments).Dump(), HasSubstr(shown));
  }
}

TEST_F(Cli, TheExitStatusTellsTheKindOfFailure) {
  const std::string misspelt = FileOf("[classes.\"net:connect\"]\nalow = []");
  const uint64_t fence = capfenced.Fence();
  EXPECT_EQ(JsonOf({"sandbox", "show", "nobody"}, 1).Code(), "not_found");
  EXPECT_EQ(JsonOf({"sandbox", "create", "x", "--connect", "10.0.0.300"}, 2).Code(), "bad_scope");
  EXPECT_EQ(JsonOf({"sandbox", "create", "x", "--no-such-flag"}, 2).Code(), "bad_request");
  for (const char* verb : {"check", "apply"}) {
    EXPECT_THAT(JsonOf({"policy", verb, misspelt}, 2).Text("detail"), HasSubstr(misspelt + ":2"));
  }
  const Finished text = capfenced.Cli({"sandbox", "show", "nobody"});
  EXPECT_EQ(text.out, "");
  EXPECT_THAT(text.err, HasSubstr("nobody"));
  EXPECT_EQ(capfenced.Fence(), fence);

  const Daemon absent({}, Daemon::Initially::kStopped);
  const Finished unreachable = absent.Cli({"--json", "status"});
  EXPECT_EQ(unreachable.status, 3);
  EXPECT_EQ(Json::Parse(unreachable.out).Code(), "no_daemon");
  EXPECT_EQ(absent.Cli({"policy", "check", FileOf(kOpenNetwork)}).status, 0);
}

TEST_F(Cli, DoctorPassesOnThisKernel) {
  const Finished doctor = capfenced.Cli({"doctor"});
  EXPECT_EQ(doctor.status, 0) << doctor.out << doctor.err;
}

TEST_F(Cli, AuditFiltersAndFollows) {
  const Server server(SOCK_DGRAM, "127.0.0.2");
  Puppet watched = Start("watched", {{"group", "tenant"}});
  Puppet other = Start("other");
  const std::string after = std::to_string(capfenced.TakeRecords().back().Number("seq"));
  const Process follower =
      capfenced.StartCli({"audit", "--json", "--follow", "--sandbox", "watched", "--after", after});
  other.Call(Probe, server.address());
  watched.Call(Probe, server.address());

  follower.AwaitOutput("\n");
  EXPECT_EQ(Json::Parse(follower.Output())["sandbox"], "watched");
  EXPECT_EQ(JsonOf({"audit", "--group", "tenant", "--after", after})["sandbox"], "watched");
  EXPECT_EQ(Lines(capfenced.Cli({"audit", "--json", "--after", after}).out).size(), 2);
}

class Launching : public GuestTest {
 protected:
  Finished RunScript(const Strings& options, const std::string& script, const Launch& launch = {}) {
    return capfenced.Cli(RunOf(options, {"bash", "-c", script}), launch);
  }

  void AwaitNoSandbox() {
    Await("the sandbox to end",
          [&] { return capfenced.Get("/v1/sandboxes").Objects("sandboxes").empty(); });
  }
};

TEST_F(Launching, RunConfinesItsCommand) {
  const Server granted(SOCK_STREAM, "127.0.0.2");
  const Server other(SOCK_STREAM, "127.0.0.3");
  const Finished finished =
      RunScript({"--name", "job", "--connect", "127.0.0.2"},
                fmt::format("printf x >/dev/tcp/127.0.0.2/{} && printf x >/dev/tcp/127.0.0.3/{}",
                            granted.address().port(), other.address().port()));
  EXPECT_EQ(finished.status, 1);
  ASSERT_THAT(finished.err, HasSubstr("Operation not permitted"));
  EXPECT_EQ(granted.Receive(), kPayload);
  EXPECT_TRUE(other.IsQuiet());
  const Json record = capfenced.TakeRecords("denied").back();
  EXPECT_EQ(record["sandbox"], "job");
  EXPECT_EQ(record.Text("object"), other.address().Text());
}

TEST_F(Launching, RunPassesOnStreamsEnvironmentAndStatus) {
  const Finished finished =
      RunScript({"--env=WORD"}, R"(read -r line; echo "$line $WORD"; echo e >&2; exit 42)",
                {.environment = {"WORD=two"}, .input = "one\n"});
  EXPECT_EQ(finished.status, 42);
  EXPECT_EQ(finished.out, "one two\n");
  EXPECT_EQ(finished.err, "e\n");
  EXPECT_EQ(capfenced.Cli(RunOf({}, {"echo", "--json", "--", ""})).out, "--json -- \n");
}

TEST_F(Launching, RunPassesOnSignalsBothWays) {
  EXPECT_EQ(RunScript({}, "kill -USR1 $$").status, -SIGUSR1);
  Process trapping = capfenced.StartCli(RunOf(
      {}, {"bash", "-c", "trap 'echo caught; exit 7' TERM; echo ready; while :; do :; done"}));
  trapping.AwaitOutput("ready");
  trapping.Signal(SIGTERM);
  trapping.AwaitOutput("caught");
  EXPECT_EQ(trapping.Wait().status, 7);
}

TEST_F(Launching, FailuresHaveTheStatusesOfEnv) {
  const Strings echo = {"echo", "ran"};
  const Daemon absent({}, Daemon::Initially::kStopped);
  for (const Finished& failed :
       {capfenced.Cli(RunOf({"--connect", "nowhere"}, echo)),
        capfenced.Cli(RunOf({"--user", "no-such-user"}, echo)),
        capfenced.Cli(RunOf({"--keep-fd", "99"}, echo)),
        capfenced.Cli(RunOf({"--no-such-flag"}, echo)),
        capfenced.Cli({"exec", "nobody", "--", "echo", "ran"}), absent.Cli(RunOf({}, echo))}) {
    EXPECT_EQ(failed.status, 125) << failed.err;
    EXPECT_EQ(failed.out, "");
    EXPECT_NE(failed.err, "");
  }
  EXPECT_EQ(capfenced.Cli(RunOf({}, {"/etc/passwd"})).status, 126);
  EXPECT_EQ(capfenced.Cli(RunOf({}, {"no-such-program"})).status, 127);
  AwaitNoSandbox();
}

TEST_F(Launching, TheCommandRunsAsTheUserNamedOrTheCallerOfSudo) {
  const std::string ids = "echo $(id -u) $(id -G)";
  const Launch under_sudo = {.environment = {"SUDO_UID=1", "SUDO_GID=1", "SUDO_USER=daemon"}};
  EXPECT_EQ(RunScript({}, "id -u").out, "0\n");
  EXPECT_EQ(RunScript({}, ids, under_sudo).out, "1 1\n");
  EXPECT_EQ(RunScript({"--user", "nobody"}, ids, under_sudo).out, "65534 65534\n");
}

TEST_F(Launching, TheCommandIsFilteredAndCannotGainPrivileges) {
  const std::string status = capfenced.Cli(RunOf({}, {"cat", "/proc/self/status"})).out;
  EXPECT_THAT(status, HasSubstr("NoNewPrivs:\t1\n"));
  EXPECT_THAT(status, HasSubstr("Seccomp:\t2\n"));
  constexpr uint64_t kNetAdminAndSysAdmin = 1 << 12 | 1 << 21;
  for (const std::string set : {"CapPrm:", "CapBnd:"}) {
    const uint64_t held = std::stoull(status.substr(status.find(set) + set.size()), nullptr, 16);
    EXPECT_EQ(held & kNetAdminAndSysAdmin, 0) << set;
  }
}

TEST_F(Launching, OnlyKeptDescriptorsReachTheCommand) {
  const Server server(SOCK_STREAM, "127.0.0.2");
  const Fd connection = ConnectTo(server.address());
  const Launch three = {.fds = {connection.get(), connection.get(), connection.get()}};
  // ls reads the directory through the lowest free number.
  EXPECT_EQ(capfenced.Cli(RunOf({}, {"ls", "/proc/self/fd"}), three).out, "0\n1\n2\n3\n");
  const Finished kept = RunScript({"--keep-fd", "4"}, "printf x >&4; exec ls /proc/self/fd", three);
  ASSERT_EQ(kept.err, "");
  EXPECT_EQ(kept.out, "0\n1\n2\n3\n4\n");
  EXPECT_EQ(server.Receive(), kPayload);
}

TEST_F(Launching, TheSandboxEndsWithItsCommandAndTakesStragglersAlong) {
  const Finished finished = RunScript({}, "setsid sleep infinity & echo $!");
  const pid_t straggler = std::stoi(finished.out);
  AwaitNoSandbox();
  Await("the straggler to die", [&] { return HasEnded(straggler); });
}

TEST_F(Launching, TheSandboxEndsEvenIfTheLauncherIsKilled) {
  Process launcher =
      capfenced.StartCli(RunOf({}, {"bash", "-c", "sleep infinity & echo $!; wait"}));
  launcher.AwaitOutput("\n");
  launcher.Signal(SIGKILL);
  const pid_t straggler = std::stoi(launcher.Wait().out);
  AwaitNoSandbox();
  Await("the straggler to die", [&] { return HasEnded(straggler); });
}

TEST_F(Launching, ANameIsFreeAgainAsSoonAsRunReturns) {
  for (int i = 0; i < 5; ++i) {
    const Finished finished = capfenced.Cli(RunOf({"--name", "job"}, {"true"}));
    EXPECT_EQ(finished.status, 0) << finished.err;
  }
  EXPECT_EQ(capfenced.TryCreate("job").Code(), "ok");
  EXPECT_EQ(capfenced.Cli(RunOf({"--name", "job"}, {"true"})).status, 125);
  EXPECT_EQ(capfenced.Show("job")["state"], "active");
}

TEST_F(Launching, ExecBecomesTheCommandAndLeavesTheSandbox) {
  const uint64_t id = capfenced.Create("agent").Number("id");
  Process command = capfenced.StartCli({"exec", "agent", "--", "bash", "-c", "echo $$; read -r"});
  command.AwaitOutput("\n");
  EXPECT_EQ(std::stoi(command.Output()), command.pid());
  EXPECT_TRUE(std::ranges::any_of(capfenced.Tasks(), [&](const TaggedTask& task) {
    return task.pid == command.pid() && task.sandbox_id == id;
  }));
  EXPECT_EQ(command.Wait().status, 1);
  EXPECT_EQ(capfenced.Cli({"exec", "agent", "--", "true"}).status, 0);
}

}  // namespace
}  // namespace capfence::test
