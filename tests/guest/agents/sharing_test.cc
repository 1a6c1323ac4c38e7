// No sandbox starves another, of the daemon or of the log. The metrics show it.
#include <capfence/maps.h>

#include "tests/guest/agents/agent.h"

namespace capfence::test {
namespace {

// The cases share a daemon with low limits, since a start takes seconds under emulation.
class Sharing : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    metrics_address = Address("127.0.0.1", FreshPort());
    daemon.emplace(Strings{"--agent-rate=20", "--denial-rate=100", "--ring-bytes=65536",
                           "--max-children=3", "--max-family-entries=100",
                           "--metrics-listen=" + metrics_address.Text()});
  }
  static void TearDownTestSuite() { daemon.reset(); }
  void SetUp() override { daemon->TakeRecords(); }
  void TearDown() override { daemon->DestroyAll(); }

  static std::string Scrape(const std::string& target) {
    const std::string script =
        "import sys, http.client as h; c = h.HTTPConnection(sys.argv[1]);"
        "c.request('GET', sys.argv[2]); print(c.getresponse().read().decode(), end='')";
    return OutputOf({"/usr/bin/python3", "-c", script, metrics_address.Text(), target});
  }

  static inline std::optional<Daemon> daemon;
  static inline Address metrics_address;
};

// Each denial is another, so that none is folded.
long Flood(int count) {
  static uint16_t port = 53;  // Which is for look-ups.
  for (int i = 0; i < count; ++i) {
    if (Probe(Address("127.0.0.3", ++port)) == 0 || errno != EPERM) return -1;
  }
  return 0;
}

TEST_F(Sharing, ASandboxThatAsksTooOftenIsRefusedAndNoOtherIs) {
  daemon->Create("parent");
  Agent parent(*daemon, "parent");
  parent.TryCreate("greedy", {{"base", false}, {"scratch", false}}).Ok();
  parent.TryCreate("quiet", {{"base", false}, {"scratch", false}}).Ok();
  Agent greedy(*daemon, "parent/greedy");
  Agent quiet(*daemon, "parent/quiet");
  const std::string request = RequestText("GET", "/v1/status");
  const Fd connection = greedy.Connect();
  HttpReply reply;
  Await("a refusal", [&] {
    for (int i = 0; i < 50 && reply.status != 429; ++i) {
      send(connection.get(), request.data(), request.size(), MSG_NOSIGNAL);
      reply = ReadReply(connection);
    }
    return reply.status == 429;
  });
  EXPECT_EQ(reply.body.Code(), "rate_limited");
  EXPECT_EQ(reply.body["retryable"], true);

  const auto dial_until_refused = [](const std::string& path) -> long {
    while (Fd(static_cast<int>(DialPath(path)))) {
    }
    return -1;
  };
  const Fd waiting = quiet.Connect();
  EXPECT_EQ(greedy.Try(dial_until_refused, daemon->AgentSocketPath()), Unrecorded(EBUSY));
  send(waiting.get(), request.data(), request.size(), MSG_NOSIGNAL);
  EXPECT_EQ(ReadReply(waiting).body["sandbox"], "parent/quiet");
  EXPECT_EQ(parent.Ask("DELETE", "/v1/sandboxes/greedy").Code(), "ok");
}

TEST_F(Sharing, AFamilyHasOnlySoManySandboxesAndScopes) {
  daemon->Create("parent", {{"read_only", List({"/srv"})}, {"base", true}});
  daemon->Create("other");
  Agent parent(*daemon, "parent");
  const Fields bare = {{"base", false}, {"scratch", false}};
  std::string deep = "/srv";
  for (int i = 0; i < 60; ++i) deep += "/d";
  EXPECT_EQ(parent.TryCreate("deep", {{"read_only", List({deep})}, {"base", false}}).Code(),
            "limit");
  EXPECT_EQ(
      parent.TryCreate("long", {{"grants", List(Strings(129, "fs:read=/srv"))}, {"base", false}})
          .Code(),
      "limit");
  parent.TryCreate("a", bare).Ok();
  Agent child(*daemon, "parent/a");
  child.TryCreate("b", bare).Ok();
  child.TryCreate("c", bare).Ok();
  const std::string state = daemon->State();
  EXPECT_EQ(parent.TryCreate("d", bare).Code(), "limit");
  EXPECT_EQ(child.TryCreate("d", bare).Code(), "limit");
  EXPECT_EQ(daemon->State(), state);
  EXPECT_EQ(Agent(*daemon, "other").TryCreate("d", bare).Code(), "ok");

  // Who is beneath whom outlives the daemon.
  daemon->Stop(SIGKILL);
  daemon->Start();
  EXPECT_EQ(parent.Try(kill, child.pid(), SIGCONT), kAllowed);
  EXPECT_EQ(parent.Ask("DELETE", "/v1/sandboxes/a").Texts("sandboxes").size(), 3);
  EXPECT_EQ(parent.TryCreate("d", bare).Code(), "ok");
}

TEST_F(Sharing, AFloodOfDenialsIsCountedExactlyAndCostsNoOtherSandboxARecord) {
  constexpr int kFlood = 3000;  // Five times what the ring holds.
  constexpr int kFew = 20;
  std::map<std::string, std::optional<Puppet>> tasks;
  for (const char* name : {"loud", "louder", "quiet"}) {
    daemon->Create(name);
    tasks[name].emplace(*daemon, name);
  }
  daemon->process().Signal(SIGSTOP);
  EXPECT_EQ(tasks["loud"]->Call(Flood, kFlood), 0);
  EXPECT_EQ(tasks["louder"]->Call(Flood, kFlood), 0);
  EXPECT_EQ(tasks["quiet"]->Call(Flood, kFew), 0);
  daemon->process().Signal(SIGCONT);

  std::map<std::string, uint64_t> recorded;
  std::map<std::string, uint64_t> counted;
  for (const Json& record : daemon->TakeRecords()) {
    if (record["event"] == "denied") ++recorded[record.Text("sandbox")];
    if (record["event"] == "gap") counted[record.Text("sandbox")] += record.Number("count");
  }
  EXPECT_EQ(recorded["quiet"], kFew);
  EXPECT_EQ(counted["quiet"], 0);
  for (const char* name : {"loud", "louder"}) {
    EXPECT_GT(recorded[name], 0);
    EXPECT_EQ(recorded[name] + counted[name], kFlood);
  }
}

TEST_F(Sharing, ChildSandboxesDoNotMultiplyAShareOfTheRing) {
  constexpr int kFew = 20;
  daemon->Create("parent");
  daemon->Create("quiet");
  Agent parent(*daemon, "parent");
  Puppet quiet(*daemon, "quiet");
  std::array<std::optional<Puppet>, 3> children;
  for (size_t i = 0; i < children.size(); ++i) {
    parent.TryCreate(std::to_string(i), {{"base", false}, {"scratch", false}}).Ok();
    children.at(i).emplace(*daemon, fmt::format("parent/{}", i));
  }
  daemon->TakeRecords();
  daemon->process().Signal(SIGSTOP);
  for (auto& child : children) EXPECT_EQ(child->Call(Flood, 1000), 0);
  EXPECT_EQ(quiet.Call(Flood, kFew), 0);
  EXPECT_EQ(parent.Call(Flood, kFew), 0);
  daemon->process().Signal(SIGCONT);

  std::map<std::string, size_t> recorded;
  for (const Json& record : daemon->TakeRecords("denied")) {
    const std::string name = record.Text("sandbox");
    ++recorded[name.starts_with("parent/") ? "family" : name];
  }
  EXPECT_EQ(recorded["quiet"], kFew);
  EXPECT_EQ(recorded["parent"], kFew);
  // However many they are, they get a third of the ring. Three on their own would get half.
  constexpr size_t kThird = 65536 / 3 / (sizeof(cf_denial) + 16);
  EXPECT_THAT(recorded["family"],
              ::testing::AllOf(::testing::Ge(kThird - 2), ::testing::Le(kThird + 1)));
}

TEST_F(Sharing, ASteadyStreamOfDenialsIsHeldToItsRate) {
  constexpr int kFewerThanItsShare = 80;
  daemon->Create("steady");
  Puppet task(*daemon, "steady");
  const BootTime start = BootNow();
  uint64_t recorded = 0;
  uint64_t made = 0;
  Await("a loss with room in the ring", [&] {
    task.Must(Flood, kFewerThanItsShare);
    made += kFewerThanItsShare;
    daemon->Get("/v1/audit?after=999999999999").Ok();
    return daemon->Show("steady").Number("lost_records") > 0;
  });
  recorded = daemon->TakeRecords("denied").size();
  EXPECT_GE(recorded, 1000);
  EXPECT_LE(recorded, 1002 + (BootNow() - start) / 10'000'000);
  EXPECT_EQ(recorded + daemon->Show("steady").Number("lost_records"), made);
}

TEST_F(Sharing, ALongListComesInPartsAndIsStillOneObject) {
  constexpr size_t kCount = 600;
  Strings grants;
  for (size_t i = 1; i <= kCount; ++i) grants.push_back(fmt::format("net:connect=127.0.0.2:{}", i));
  daemon->Create("rich", {{"grants", List(grants)}, {"base", false}});
  const HttpReply reply = daemon->Request("GET", "/v1/capabilities");
  EXPECT_THAT(reply.head, HasSubstr("chunked"));
  EXPECT_EQ(reply.body["capabilities"], daemon->Show("rich")["capabilities"]);
  EXPECT_EQ(Json::Parse(daemon->Cli({"cap", "list", "--json"}).out).Objects("capabilities").size(),
            kCount);
}

TEST_F(Sharing, MetricsShowEpochSkewAndPassPromtool) {
  daemon->Create("old");
  const Held held = daemon->Mint("old", "net:connect", {"127.0.0.2"});
  const uint64_t epoch = daemon->ForcePublish(kOpenNetwork);
  daemon->Create("new");
  EXPECT_EQ(daemon->TryDelegate(held.token, "new").Code(), "epoch_mismatch");
  daemon->Delegate(held, "new", {{"remint", true}, {"delegable", true}});
  daemon->Revoke(held);
  EXPECT_EQ(Puppet(*daemon, "new").Call(Probe, Address("127.0.0.2", 9)), -EACCES);

  const std::string printed = daemon->Cli({"metrics"}).out;
  const std::string scraped = Scrape("/metrics");
  for (const std::string& line :
       Strings{R"(capfence_delegations_total{outcome="epoch_mismatch"} 1)",
               R"(capfence_delegations_total{outcome="ok"} 1)",
               R"(capfence_delegations_total{outcome="forged"} 0)", "capfence_remints_total 1",
               R"(capfence_denials_total{class="net:connect",reason="revoked"} 1)",
               fmt::format(R"(capfence_sandboxes{{epoch="{}",mode="enforce"}} 1)", epoch),
               R"(capfence_sandboxes{epoch="1",mode="enforce"} 1)",
               fmt::format("capfence_fence {}", daemon->Fence()),
               fmt::format("capfence_lost_records_total {}",
                           daemon->Get("/v1/status").Number("lost_records")),
               R"(capfence_map_size{map="cf_denials"} 65536)", "capfence_audit_log_stuck 0"}) {
    EXPECT_THAT(Lines(printed), ::testing::Contains(line));
    EXPECT_THAT(Lines(scraped), ::testing::Contains(line));
  }
  EXPECT_THAT(scraped, ::testing::ContainsRegex("capfence_commit_duration_seconds_count [1-9]"));
  const Finished checked = Process({"promtool", "check", "metrics"}, {.input = scraped}).Wait();
  EXPECT_EQ(checked.status, 0) << checked.out << checked.err;
  EXPECT_EQ(Json::Parse(Scrape("/v1/sandboxes")).Code(), "not_found");
}

}  // namespace
}  // namespace capfence::test
