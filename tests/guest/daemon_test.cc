// The daemon's life, its limits, and what it makes of bad requests.
#include <bpf/bpf.h>
#include <sys/wait.h>

#include <map>

#include <list>

#include "base/files.h"
#include "kernel/programs.h"
#include "tests/guest/harness/fixture.h"

namespace capfence::test {
namespace {

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

long CountRefusals(Address peer, int tries) {
  long refused = 0;
  for (int i = 0; i < tries; ++i) refused += Probe(peer) < 0 && errno == EPERM;
  return refused;
}

class Restart : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(After, Restart, ::testing::Values(SIGTERM, SIGKILL),
                         [](const auto& signal) { return sigabbrev_np(signal.param); });

TEST_P(Restart, EnforcementGoesOnAndTheStateComesBackWhole) {
  const Server live(SOCK_STREAM, "127.0.0.2");
  const Server revoked(SOCK_STREAM, "127.0.0.3");
  const Server expiring(SOCK_STREAM, "127.0.0.4");
  const Server other(SOCK_STREAM, "127.0.0.5");
  Daemon own;
  own.Apply(kOpenNetwork);
  own.Create("stale");
  const Held stale = own.Mint("stale", "net:connect", {"127.0.0.0/29"});
  own.ForcePublish(ConnectOnlyTo("127.0.0.0/8"));
  own.Create("agent", {{"group", "tenant"}});
  own.Create("paused");
  own.Act("suspend", "paused");
  const uint64_t last_id = own.Create("gone").Number("id");
  own.Act("destroy", "gone");
  const Held child =
      own.Delegate(stale, "agent", {{"remint", true}, {"scopes", List({"127.0.0.2"})}});
  const Held dead = own.Mint("agent", "net:connect", {"127.0.0.3"});
  own.Revoke(dead);
  own.Create("timed");
  Puppet agent(own, "agent");
  Puppet timed(own, "timed");
  Puppet old(own, "stale");
  const int fd = agent.Must(Dial, SOCK_STREAM, live.address());
  const Held brief = own.Mint("timed", "net:connect", {"127.0.0.4"}, {{"ttl", "1s"}});
  const BootTime expiry = BootNow() + 1'000'000'000;
  const auto lasting_state = [&] {
    Strings lines = Lines(own.State());
    std::erase_if(lines, [&](const std::string& line) { return line.starts_with(brief.id); });
    return lines;
  };
  const Strings state = lasting_state();
  const uint64_t last_seq = own.TakeRecords().back().Number("seq");

  EXPECT_EQ(own.Stop(GetParam()).status, GetParam() == SIGTERM ? 0 : -SIGKILL);
  AwaitBootTime(expiry);
  EXPECT_EQ(agent.Call(Send, fd), 1);
  EXPECT_EQ(agent.Call(Probe, revoked.address()), -EACCES);
  EXPECT_EQ(agent.Call(Probe, other.address()), -EPERM);
  EXPECT_EQ(timed.Call(Probe, expiring.address()), -EACCES);
  EXPECT_NE(Process(Concat(own.Command(), {"--unload"})).Wait().status, 0);

  own.Start();
  EXPECT_EQ(lasting_state(), state);
  Strings reasons;
  for (const Json& record : own.TakeRecords("denied")) {
    EXPECT_GT(record.Number("seq"), last_seq);
    reasons.push_back(record.Text("sandbox") + " " + record.Text("reason"));
  }
  EXPECT_EQ(reasons, Strings({"agent revoked", "agent no_capability", "timed expired"}));
  EXPECT_EQ(agent.Try(Send, fd), kAllowed);
  EXPECT_EQ(agent.Try(Probe, revoked.address()), Denied("revoked", dead, revoked.address().Text()));
  EXPECT_EQ(old.Try(Probe, live.address()), Denied("stale_epoch", stale, live.address().Text()));
  EXPECT_EQ(agent.Try(ConnectPath, agent.Must(socket, AF_UNIX, SOCK_STREAM, 0), own.SocketPath()),
            Isolated(kAdminSocketName));
  EXPECT_EQ(own.Verify(child.token).Code(), "ok");
  EXPECT_GT(own.Create("gone").Number("id"), last_id);
  own.Revoke(stale);
  EXPECT_EQ(agent.Try(Send, fd), Denied("revoked", child, live.address().Text()));
}

TEST(Downtime, ASandboxThatEndsWithItsCommandDoesSoAcrossARestart) {
  Daemon own;
  Process ends_meanwhile = own.StartCli(RunOf({"--name", "early"}, {"cat"}), {.input = "ready"});
  Process ends_later = own.StartCli(RunOf({"--name", "late"}, {"cat"}), {.input = "ready"});
  ends_meanwhile.AwaitOutput("ready");
  ends_later.AwaitOutput("ready");
  own.Stop(SIGKILL);
  EXPECT_EQ(ends_meanwhile.Wait().status, 0);

  own.Start();
  EXPECT_EQ(own.Get("/v1/sandboxes/early").Code(), "not_found");
  EXPECT_EQ(own.Get("/v1/sandboxes/late").Code(), "ok");
  EXPECT_EQ(ends_later.Wait().status, 0);
  Await("the sandbox to end", [&] { return own.Get("/v1/sandboxes/late").Code() == "not_found"; });
}

// Losing the pins is what a reboot does to the daemon.
TEST(Downtime, WithoutItsPinsEpochsAndKeysRemainAndSandboxesAreGone) {
  Daemon own;
  const uint64_t epoch = own.Apply(kOpenNetwork);
  const uint64_t id = own.Create("agent").Number("id");
  const Held capability = own.Mint("agent", "net:raw");
  const uint64_t fence = own.Fence();
  // A launcher that has come this far must not get in once the hooks have gone.
  const Ticket ticket = own.AskToEnter("agent").ticket;
  own.Stop(SIGKILL);
  OutputOf(Concat(own.Command(), {"--unload", "--force"}));
  const pid_t launcher = Checked(fork(), "fork");
  if (launcher == 0) _exit(EnterSandbox(ticket, {}).value_or(false) ? 0 : 1);
  EXPECT_EQ(AwaitExit(launcher), 1);

  own.Start();
  EXPECT_EQ(own.Get("/v1/status").Number("epoch"), epoch);
  EXPECT_EQ(own.Verify(capability.token).Code(), "revoked");
  const Json again = own.Create("agent");
  EXPECT_GT(again.Number("id"), id);
  EXPECT_GT(again.Number("fence"), fence);
  EXPECT_EQ(Puppet(own, "agent").Try(socket, AF_PACKET, SOCK_RAW, 0),
            NoCapability("net:raw", "socket(AF_PACKET, SOCK_RAW, 0)"));
}

TEST(Downtime, AStoreWhoseMapsArePinnedInAnotherFolderIsRefused) {
  Daemon own;
  own.Create("agent");
  const std::string state = own.State();
  own.Stop();
  Strings mistyped = own.Command();
  mistyped.back() += "-typo";
  const Finished refused = Process(mistyped).Wait();
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("pinned in " + own.pin_dir() + ":"));

  own.Start();
  EXPECT_EQ(own.State(), state);
}

using Daemons = GuestTest;

TEST_F(Daemons, TwoWithTheirOwnFoldersLeaveEachOtherAlone) {
  const Server server(SOCK_STREAM, "127.0.0.2");
  const std::string object = server.address().Text();
  Puppet first = Start("agent");
  const Held capability = capfenced.Mint("agent", "net:connect", {"127.0.0.2"});
  std::string pins;
  {
    Daemon second_daemon;
    pins = second_daemon.pin_dir();
    second_daemon.Create("agent");
    Puppet second(second_daemon, "agent");
    EXPECT_EQ(second.Try(Probe, server.address()), NoCapability("net:connect", object));
    EXPECT_EQ(first.Try(Probe, server.address()), kAllowed);
    EXPECT_EQ(second_daemon.TryDelegate(capability.token, "agent").Code(), "forged");
  }
  EXPECT_FALSE(Exists(pins + "/tasks"));
  capfenced.Revoke(capability);
  EXPECT_EQ(first.Try(Probe, server.address()), Denied("revoked", capability, object));
}

TEST_F(Daemons, ASecondOnAnyOfTheSameFoldersIsRefused) {
  const Server server(SOCK_STREAM, "127.0.0.2");
  Puppet agent = Start("agent");
  const Strings running = capfenced.Command();
  const Finished twin = Process(running).Wait();
  EXPECT_EQ(twin.status, 1);
  EXPECT_THAT(twin.err, HasSubstr("another capfenced"));

  for (size_t folder = 2; folder < running.size(); folder += 2) {
    Strings command = Daemon({}, Daemon::Initially::kStopped).Command();
    command[folder] = running[folder];
    EXPECT_EQ(Process(command).Wait().status, 1) << running[folder - 1];
  }
  EXPECT_EQ(agent.Try(Probe, server.address()),
            NoCapability("net:connect", server.address().Text()));
}

TEST_F(Daemons, EveryMapHasBtfAndACapfenceName) {
  int count = 0;
  for (uint32_t id = 0; bpf_map_get_next_id(id, &id) == 0;) {
    const Fd map(bpf_map_get_fd_by_id(id));
    bpf_map_info info{};
    uint32_t size = sizeof(info);
    if (!map) continue;  // It was being freed.
    Checked(bpf_obj_get_info_by_fd(map.get(), &info, &size), "inspect a map");
    EXPECT_THAT(info.name, ::testing::StartsWith("cf_"));
    // The kernel accepts no BTF for these two kinds.
    const bool exempt =
        info.type == BPF_MAP_TYPE_RINGBUF || info.type == BPF_MAP_TYPE_ARRAY_OF_MAPS;
    EXPECT_TRUE(exempt || info.btf_value_type_id != 0) << info.name;
    ++count;
  }
  EXPECT_GT(count, 0);
  EXPECT_THAT(OutputOf({"bpftool", "map", "dump", "name", "cf_fence"}),
              HasSubstr(fmt::format("\"value\": {}\n", capfenced.Fence())));
}

TEST(WithoutBpfLsm, TheDaemonExitsAndNamesTheFix) {
  ASSERT_THAT(Checked(ReadFile("/sys/kernel/security/lsm")), Not(HasSubstr("bpf")));
  const Daemon never({}, Daemon::Initially::kStopped);
  const Finished finished = Process(never.Command()).Wait();
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(finished.err, ::testing::ContainsRegex("lsm=[a-z,]*bpf"));
  EXPECT_FALSE(Exists(never.SocketPath()));
  EXPECT_FALSE(Exists(never.pin_dir() + "/enter"));

  const Finished doctor = never.Cli({"doctor"});
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.out + doctor.err, ::testing::ContainsRegex("lsm=[a-z,]*bpf"));
}

// These share a daemon with small limits.
class Limits : public ::testing::Test {
 protected:
  static constexpr int kSandboxScopes = 150;
  static constexpr int kHostScopes = 260;
  static constexpr int kTasks = 16;

  static void SetUpTestSuite() {
    small.emplace(Strings{
        "--ring-bytes=4096", "--max-sandboxes=3", "--max-depth=2", "--max-capability-scopes=64",
        "--max-policy-bytes=2000", "--max-policy-rules=20", "--max-request-bytes=4000",
        fmt::format("--max-sandbox-scopes={}", kSandboxScopes),
        fmt::format("--max-scopes={}", kHostScopes), fmt::format("--max-tasks={}", kTasks)});
  }
  static void TearDownTestSuite() { small.reset(); }
  void TearDown() override { small->DestroyAll(); }

  static Strings Addresses(int count) {
    Strings scopes;
    for (int i = 0; i < count; ++i) scopes.push_back(fmt::format("127.0.{}.1", i));
    return scopes;
  }

  static int ScopesOnHost() { return static_cast<int>(small->Get("/v1/status").Number("scopes")); }

  // Mints scopes for a sandbox until the host holds `total`.
  static void FillUpTo(int total, std::string_view sandbox) {
    while (const int room = total - ScopesOnHost()) {
      small->Mint(sandbox, "net:connect", Addresses(std::min(room, 64)));
    }
  }

  static inline std::optional<Daemon> small;
  const Server server{SOCK_DGRAM, "127.0.0.1"};
};

TEST_F(Limits, WithTheRingFullEveryCallIsStillDeniedAndTheCountsAddUp) {
  const std::map<std::string, uint64_t> tries = {{"loud", 500}, {"quiet", 7}};
  small->Create("loud");
  small->Create("quiet", {{"group", "tenant"}});
  Puppet loud(*small, "loud");
  Puppet quiet(*small, "quiet");

  small->process().Signal(SIGSTOP);
  Checked(waitpid(small->process().pid(), nullptr, WUNTRACED), "wait for the daemon to stop");
  EXPECT_EQ(loud.Call(CountRefusals, server.address(), 500), 500);
  EXPECT_EQ(quiet.Call(CountRefusals, server.address(), 7), 7);
  small->process().Signal(SIGCONT);

  std::map<std::string, uint64_t> recorded;
  std::map<std::string, uint64_t> lost;
  for (const Json& record : small->TakeRecords()) {
    if (record["event"] == "denied") ++recorded[record.Text("sandbox")];
    if (record["event"] == "gap") lost[record.Text("sandbox")] += record.Number("count");
  }
  for (const auto& [name, count] : tries) {
    EXPECT_GT(lost[name], 0) << name;
    EXPECT_EQ(recorded[name] + lost[name], count) << name;
    EXPECT_EQ(small->Show(name).Number("denials"), count) << name;
    EXPECT_EQ(small->Show(name).Number("lost_records"), lost[name]) << name;
  }
  EXPECT_EQ(quiet.Try(Probe, server.address()),
            NoCapability("net:connect", server.address().Text()));
}

TEST_F(Limits, AForkThatCannotBeTaggedFails) {
  Await("earlier tasks to go", [] { return small->Get("/v1/status").Number("tasks") == 0; });
  small->Create("agent");
  Puppet agent(*small, "agent");
  for (int tasks = 1; tasks < kTasks / 2; ++tasks) ASSERT_EQ(agent.Try(LeaveASleeper), kAllowed);
  EXPECT_EQ(agent.Try(LeaveASleeper), OverLimit("fork"));  // That is its share.
  std::list<Puppet> launched;
  for (int tasks = kTasks / 2; tasks < kTasks; ++tasks) launched.emplace_back(*small, "agent");
  const Finished launch = small->Cli({"exec", "agent", "--", "echo", "ran"});
  EXPECT_EQ(launch.status, 125);
  EXPECT_EQ(launch.out, "");
}

TEST_F(Limits, ScopesAreCountedPerCapabilitySandboxAndHost) {
  small->Create("first");
  EXPECT_EQ(small->TryMint("first", "net:connect", Addresses(65)).Code(), "limit");
  const Held spare = small->Mint("first", "net:connect", Addresses(1));
  FillUpTo(kSandboxScopes, "first");
  EXPECT_EQ(small->TryMint("first", "net:connect", Addresses(1)).Code(), "limit");

  small->Create("second");
  FillUpTo(kHostScopes, "second");
  const std::string state = small->State();
  EXPECT_EQ(small->TryMint("second", "net:connect", Addresses(1)).Code(), "limit");
  EXPECT_EQ(small->State(), state);
  small->Revoke(spare);
  EXPECT_EQ(small->TryMint("second", "net:connect", Addresses(1)).Code(), "ok");
}

TEST_F(Limits, SandboxesAndDepthAreCounted) {
  for (const char* name : {"a", "b", "c"}) small->Create(name);
  EXPECT_EQ(small->TryCreate("d").Code(), "limit");
  const Held deepest = small->Delegate(small->Delegate(small->Mint("a", "net:raw"), "b"), "c");
  EXPECT_EQ(small->TryDelegate(deepest.token, "a").Code(), "limit");

  // What was destroyed stops counting at once, although the kernel's entries are freed later.
  for (int i = 0; i < 30; ++i) {
    small->Act("destroy", "c");
    ASSERT_EQ(small->TryCreate("c").Code(), "ok") << i;
  }
}

TEST_F(Limits, PoliciesAndRequestsAreMeasured) {
  const std::string state = small->State();
  std::string rules = "[classes.\"net:connect\"]\nallow = [";
  for (const std::string& scope : Addresses(21)) rules += "\"" + scope + "\",";
  EXPECT_EQ(small->TryApply(rules + "]").Code(), "limit");
  EXPECT_EQ(small->TryApply(std::string(2001, ' ')).Code(), "limit");
  EXPECT_EQ(small->Request("POST", "/v1/sandboxes", "{}" + std::string(4000, ' ')).body.Code(),
            "limit");
  EXPECT_EQ(small->State(), state);
}

class BadInput : public GuestTest {
 protected:
  void SetUp() override {
    GuestTest::SetUp();
    capfenced.Create("agent");
    state_ = capfenced.State();
  }
  void TearDown() override {
    EXPECT_EQ(capfenced.State(), state_);
    GuestTest::TearDown();
  }

  static void ExpectProblem(const HttpReply& reply, std::string_view code, std::string_view cause) {
    ASSERT_EQ(reply.body.Code(), code) << reply.body;
    EXPECT_EQ(reply.status, TraitsOf(ParseCode(code).value()).http_status);
    EXPECT_EQ(reply.body.Number("status"), reply.status);
    EXPECT_THAT(reply.head, HasSubstr("application/problem+json"));
    EXPECT_THAT(reply.body.Text("detail"), HasSubstr(cause));
    EXPECT_EQ(reply.body["retryable"], false);
  }

 private:
  std::string state_;
};

TEST_F(BadInput, APolicyIsRefusedWithItsFileAndLine) {
  for (const auto& [second_line, cause] : {std::pair{R"(alow = ["127.0.0.1"])", "alow"},
                                           {R"(allow = ["127.0.0.1/33"])", "127.0.0.1/33"},
                                           {R"(allow = "127.0.0.1")", "allow"},
                                           {R"(allow = = [])", "p.toml:2"}}) {
    const Json reply = capfenced.TryApply(fmt::format("[classes.\"net:connect\"]\n{}", second_line),
                                          {{"file", "p.toml"}});
    ASSERT_EQ(reply.Code(), "bad_policy") << second_line;
    EXPECT_EQ(reply["file"], "p.toml");
    EXPECT_EQ(reply.Number("line"), 2);
    EXPECT_THAT(reply.Text("detail"), HasSubstr(cause));
  }
}

TEST_F(BadInput, ARequestIsRefusedWithItsCause) {
  struct Case {
    const char *target, *body, *code, *cause;
  };
  const std::vector<Case> cases = {
      {"sandboxes", R"({"name": "x")", "bad_request", "JSON"},
      {"sandboxes", R"({"name": "x"} {})", "bad_request", "JSON"},
      {"sandboxes", "{\"name\": \"\xff\"}", "bad_request", "JSON"},
      {"sandboxes", R"(["x"])", "bad_request", "object"},
      {"sandboxes", R"({"name": "x", "grnats": []})", "bad_request", "grnats"},
      {"sandboxes", R"({"name": 7})", "bad_request", "name"},
      {"sandboxes", R"({"name": "../x"})", "bad_request", "../x"},
      {"sandboxes", R"({"name": "x\u0000y"})", "bad_request", "name"},
      {"sandboxes", R"({"name": "x", "epoch": -1})", "bad_request", "epoch"},
      {"sandboxes", R"({"name": "x", "epoch": 1.5})", "bad_request", "epoch"},
      {"sandboxes", R"({"name": "x", "ttl": "soon"})", "bad_request", "soon"},
      {"sandboxes", R"({"name": "x", "epoch": 999999})", "not_found", "999999"},
      {"sandboxes", R"({"name": "x", "profiles": ["none"]})", "not_found", "none"},
      {"sandboxes", R"({"name": "agent"})", "name_taken", "agent"},
      {"sandboxes", R"({"grants": ["net:raw", "net:conect=127.0.0.1"]})", "bad_scope", "conect"},
      {"sandboxes?dry_run=1", R"({"name": "x"})", "bad_request", "query"},
      {"capabilities", R"({"sandbox": "agent"})", "bad_request", "class"},
      {"capabilities", R"({"sandbox": "nobody", "class": "net:raw"})", "not_found", "nobody"},
      {"capabilities", R"({"sandbox": "agent", "class": "net:bind"})", "bad_scope", "scope"},
      {"capabilities", R"({"sandbox": "agent", "class": "net:bind", "scopes": ["127.0.0.1:0"]})",
       "bad_scope", "127.0.0.1:0"},
      {"capabilities", R"({"sandbox": "agent", "class": "net:raw", "delegable": "no"})",
       "bad_request", "delegable"},
      {"tokens/delegate", R"({"token": "cf1_", "to": "agent"})", "malformed", "not a token"},
      {"tokens/verify", R"({"token": ""})", "malformed", "not a token"},
      {"actions/destroy", "{}", "bad_request", "group"},
      {"actions/destroy", R"({"names": ["agent", "nobody"]})", "not_found", "nobody"},
      {"actions/suspend", R"({"group": "defualt"})", "not_found", "defualt"},
      {"epochs", R"({"text": "", "aply": true})", "bad_request", "aply"},
      {"nothing", "{}", "not_found", "nothing"},
      {"status", "{}", "method_not_allowed", "GET"},
  };
  for (const Case& each : cases) {
    SCOPED_TRACE(each.body);
    ExpectProblem(capfenced.Request("POST", fmt::format("/v1/{}", each.target), each.body),
                  each.code, each.cause);
  }
  ExpectProblem(capfenced.Request("POST", "/v1/sandboxes", std::string(100'000, '[')),
                "bad_request", "JSON");
  ExpectProblem(capfenced.Request("GET", "/v1/audit?after=x"), "bad_request", "after");
}

TEST_F(BadInput, BadHttpIsRefusedAndHoldsNobodyUp) {
  const std::string start = "POST /v1/sandboxes HTTP/1.1\r\nHost: localhost\r\n";
  const std::string unfinished = start + "Content-Length: 50\r\n\r\n{}";
  const Fd stalled = ConnectToPath(capfenced.SocketPath());
  Checked(WriteAll(stalled.get(), "the socket", unfinished));
  Checked(WriteAll(ConnectToPath(capfenced.SocketPath()).get(), "the socket", unfinished));

  for (const std::string& request :
       {std::string("hello\r\n\r\n"), start + "Content-Length: -1\r\n\r\n{}",
        start + "Content-Length: 2\r\nContent-Length: 3\r\n\r\n{} ",
        start + "Transfer-Encoding: chunked\r\n\r\nzz\r\n"}) {
    SCOPED_TRACE(request);
    ExpectProblem(capfenced.Exchange(request), "bad_request", "HTTP");
  }
  ExpectProblem(capfenced.Exchange(start + "Content-Length: 99999999999\r\n\r\n"), "limit", "");
  EXPECT_NE(capfenced.Exchange(start + "X: " + std::string(100'000, 'x') + "\r\n\r\n").body.Code(),
            "ok");
}

}  // namespace
}  // namespace capfence::test
