// How long the worst legal request of each route holds up a restriction.
// docs/internals/performance.md has the method.
#include <sched.h>

#include <filesystem>
#include <future>
#include <thread>

#include "base/files.h"
#include "tests/bench/api.h"
#include "tests/bench/benchmarks.h"
#include "tests/bench/peers/probes.h"
#include "tests/guest/agents/agent.h"

namespace capfence::test {
namespace {

constexpr size_t kNames = 4000;

Strings Numbered(size_t count, fmt::format_string<size_t&> pattern) {
  Strings texts;
  for (size_t i = 0; i < count; ++i) texts.push_back(fmt::format(pattern, i));
  return texts;
}

std::string WidePolicy(size_t version) {
  std::string names;
  for (const std::string& name : Numbered(kNames, "a{}.test:443"))
    names += fmt::format("'{}',", name);
  return PolicyWith(fmt::format(
      "[classes.'net:connect']\nallow = [{}'10.0.0.0/8', '192.168.0.1:{}']\n", names, version));
}

// With 0, it is an ordinary thread again.
void SetPriority(pid_t thread, int level) {
  const sched_param priority{level};
  Checked(sched_setscheduler(thread, (level > 0 ? SCHED_FIFO : SCHED_OTHER) | SCHED_RESET_ON_FORK,
                             &priority),
          "set a priority");
}

class Holdups {
 public:
  Holdups(Daemon& daemon, size_t sandboxes) : daemon_(daemon), api_(daemon) {
    Publish(1);
    for (const std::string& name : Numbered(sandboxes, "s{}")) {
      api_.Post("/v1/sandboxes", {{"name", name},
                                  {"group", "crowd"},
                                  {"base", false},
                                  {"grants", List({"net:connect=10.0.0.1"})}})
          .Ok();
    }
    daemon.Create("victim", {{"base", false}});
    victim_.emplace(daemon, "victim");
    daemon.Create("parent", {{"grants", List({"net:connect=*", "fs:read=/"})}});
    agent_.emplace(daemon, "parent");
    for (const std::string& name : Numbered(4, "c{}"))
      agent_->TryCreate(name, {{"grants", List(Numbered(128, "net:connect=a{}.test:443"))}}).Ok();
    // In place of a second CPU, which the counting of instructions rules out.
    for (const auto& thread : std::filesystem::directory_iterator(
             fmt::format("/proc/{}/task", daemon.process().pid()))) {
      const pid_t tid = std::stoi(thread.path().filename());
      if (tid != daemon.process().pid()) SetPriority(tid, 1);
    }
    SetPriority(0, 2);
    idle_ = kNever;
    for (int i = 0; i < 20; ++i) idle_ = std::min(idle_, Restrict());
    PrintFigure("a suspend", "alone", static_cast<double>(idle_));
  }

  // Returns the reply's body.
  Json Measure(const std::string& title, std::string_view method, const std::string& target,
               const Fields& body = {}, bool by_agent = false) {
    const std::string request =
        RequestText(method, target, method == "POST" ? boost::json::serialize(body) : "",
                    "Connection: close\r\n");
    const Fd connection = by_agent ? agent_->Connect() : ConnectToPath(daemon_.SocketPath());
    const BootTime start = BootNow();
    auto reply = std::async(std::launch::async, [&] {
      Checked(WriteAll(connection.get(), "the daemon", request));
      return Checked(ReadAll(connection.get(), "the daemon"));
    });
    BootTime worst = idle_;
    BootTime probing = 0;
    while (reply.wait_for(std::chrono::milliseconds(2)) != std::future_status::ready) {
      worst = std::max(worst, Restrict());
      probing += api_.took();
    }
    const std::string text = reply.get();
    // The number keeps two requests with one title apart.
    const std::string request_title =
        fmt::format("{}. {}: HTTP {}", ++requests_, title, text.substr(9, 3));
    PrintFigure(request_title, "took", static_cast<double>(BootNow() - start - probing));
    PrintFigure(request_title, "delay", static_cast<double>(worst - idle_));
    const std::string_view json = std::string_view(text).substr(text.find("\r\n\r\n") + 4);
    return json.starts_with('{') && json.size() < 1'000'000 ? Json::Parse(json) : Json();
  }

  // The report recognises a known gap by these words in the title.
  void MeasureLargeRestriction(const std::string& action) {
    Measure(action + " every sandbox (a known gap)", "POST", "/v1/actions/" + action,
            {{"group", "crowd"}});
  }

  void Publish(size_t version) {
    api_.Post("/v1/epochs", {{"text", WidePolicy(version)}, {"apply", true}}).Ok();
  }

 private:
  BootTime Restrict() {
    api_.Post("/v1/actions/suspend", {{"names", List({"victim"})}}).Ok();
    return api_.took();
  }

  Daemon& daemon_;
  Api api_;
  std::optional<Puppet> victim_;
  std::optional<Agent> agent_;
  BootTime idle_ = 0;
  size_t requests_ = 0;
};

void MeasureCapabilities(Holdups& bench) {
  std::string deep;
  for (int i = 0; i < 2000; ++i) deep += "/d";
  Strings paths = Numbered(64, "/p{}");
  for (std::string& path : paths) path += deep;
  const auto mint = [](const Strings& scopes) {
    return Fields{{"sandbox", "s0"}, {"class", "fs:read"}, {"scopes", List(scopes)}};
  };
  bench.Measure("mint 50,000 scopes", "POST", "/v1/capabilities", mint(Numbered(50'000, "/p{}")));
  const Json held =
      bench.Measure("mint 64 paths of 2,000 names", "POST", "/v1/capabilities", mint(paths)).Ok();
  const std::string route = "/v1/capabilities/" + held.Text("id");
  bench.Measure("show that", "GET", route);
  bench.Measure("verify that", "POST", "/v1/tokens/verify", {{"token", held["token"]}});
  bench.Measure("remint that", "POST", "/v1/tokens/remint",
                {{"token", held["token"]}, {"for", "s1"}});
  bench.Measure("delegate that", "POST", "/v1/tokens/delegate",
                {{"token", held["token"]}, {"to", "s1"}, {"scopes", List(paths)}});
  bench.Measure("check one of its paths", "POST", "/v1/sandboxes/s1/check",
                {{"class", "fs:read"}, {"object", paths.back()}});
  bench.Measure("revoke that", "DELETE", route);
  bench.Measure("list 4 children's 512 names, as an agent", "GET", "/v1/capabilities", {}, true);
  bench.Measure("list every capability", "GET", "/v1/capabilities");
}

void MeasureSandboxes(Holdups& bench) {
  bench.Measure("create with 128 names, as an agent", "POST", "/v1/sandboxes",
                {{"name", "last"}, {"grants", List(Numbered(128, "net:connect=a{}.test:443"))}},
                true);
  bench.Measure("destroy that, as an agent", "DELETE", "/v1/sandboxes/last", {}, true);
  bench.Measure(
      "create with 4,000 names", "POST", "/v1/sandboxes",
      {{"name", "large"}, {"grants", List(Numbered(kNames, "net:connect=a{}.test:443"))}});
  bench.Measure("show that", "GET", "/v1/sandboxes/large");
  bench.Measure("launch in that", "POST", "/v1/sandboxes/large/launch");
  bench.Measure("bind a guest to that", "POST", "/v1/sandboxes/large/vsock",
                {{"path", "/tmp/guest"}, {"uid", 1}, {"gid", 1}});
  bench.Measure("create with a tree to search", "POST", "/v1/sandboxes",
                {{"read_write", List({"/etc"})}});
  bench.Measure("list every sandbox", "GET", "/v1/sandboxes");
  bench.MeasureLargeRestriction("suspend");
  bench.Measure("resume them", "POST", "/v1/actions/resume", {{"group", "crowd"}});
}

void MeasureEpochs(Holdups& bench) {
  bench.Measure("compare a policy of 4,000 names", "POST", "/v1/policy/diff",
                {{"text", WidePolicy(2)}});
  bench.Measure("apply it", "POST", "/v1/epochs", {{"text", WidePolicy(2)}, {"apply", true}});
  bench.Measure("publish another", "POST", "/v1/epochs",
                {{"text", WidePolicy(3)}, {"force", true}});
  bench.Measure("rebind every sandbox", "POST", "/v1/actions/rebind", {{"group", "crowd"}});
  for (const char* route : {"/v1/epochs", "/v1/epochs/2", "/v1/audit", "/v1/denials", "/v1/status",
                            "/v1/keys", "/v1/openapi.json", "/metrics"}) {
    bench.Measure(route, "GET", route);
  }
  bench.Measure("rotate the key", "POST", "/v1/keys");
  bench.Measure("retire a key", "DELETE", "/v1/keys/1");
}

}  // namespace

void MeasureHoldups(size_t sandboxes) {
  Daemon daemon({"--agent-rate=100000"});
  Holdups bench(daemon, sandboxes);
  MeasureCapabilities(bench);
  MeasureSandboxes(bench);
  MeasureEpochs(bench);
  bench.Measure("destroy the one with 4,000 names", "DELETE", "/v1/sandboxes/large");
  bench.MeasureLargeRestriction("destroy");
  SetPriority(0, 0);
}

}  // namespace capfence::test
