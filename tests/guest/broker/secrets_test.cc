// Secrets and HTTP rules from inside a real sandbox. unit.broker has the cases of the protocols.
#include <fcntl.h>
#include <gmock/gmock-more-matchers.h>
#include <sys/resource.h>

#include "tests/guest/broker/api.h"

namespace capfence::test {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::MatchesRegex;
using ::testing::StartsWith;

class Secrets : public ApiTest {
 protected:
  Process Begin(const std::string& sandbox, const std::string& script) {
    return capfenced.StartCli(Concat({"exec", sandbox, "--"}, WithApi(script)));
  }
  std::string Run(const std::string& sandbox, const std::string& script) {
    const Finished finished = Begin(sandbox, script).Wait();
    return finished.out + finished.err;
  }
  uint64_t CreateAgent(Strings grants = {}) {
    grants.push_back("fs:read=" + ProgramFolder());
    grants.push_back("fs:exec=" + ProgramFolder());
    return capfenced.Create("agent", {{"secrets", List({"key"})}, {"grants", List(grants)}})
        .Number("id");
  }
  // As "ERRNO REASON CLASS OBJECT", for those of the network.
  Strings NetworkDenials() {
    Strings lines;
    for (const Json& record : capfenced.TakeRecords("denied")) {
      if (record.Text("class").starts_with("net:") || record.Text("class") == "secret:use")
        lines.push_back(fmt::format("{} {} {} {}", record.Text("errno"), record.Text("reason"),
                                    record.Text("class"), record.Text("object")));
    }
    return lines;
  }
};

TEST_F(Secrets, TheCommandLineKeepsOneAndNeverShowsIt) {
  const auto secret = [&](const Strings& words, const std::string& input = "") {
    const Finished finished = capfenced.Cli(Concat({"secret"}, words), {.input = input});
    return finished.out + finished.err;
  };
  std::string shown = secret({"add", "my-key", "--host", Host(), "--env", "KEY"},
                             "sk-test-TheOldValue0123456789abc\r\n");
  Process agent =
      capfenced.StartCli(RunOf({"--secret", "my-key", "--env", "KEY=" + kKey},
                               WithApi("echo $KEY; api $url; until api -f $url 2>&-; do :; done")));
  agent.AwaitOutput("no key");
  shown += secret({"rotate", "my-key"}, kKey);
  agent.AwaitOutput("2.0 0 ");
  const Strings lines = Lines(agent.Wait().out);
  EXPECT_THAT(lines.at(0), MatchesRegex("sk-test-capfence[0-9a-f]{16}"));
  EXPECT_EQ(lines.at(2), "2.0 0 " + lines.at(0));
  shown += secret({"list"}) + secret({"list", "--json"}) +
           secret({"add", "other", kKey, "--host", Host()}, kKey);
  shown += secret({"remove", "my-key"});
  EXPECT_THAT(shown, ::testing::AllOf(HasSubstr("version 2"), HasSubstr("Removed secret my-key"),
                                      Not(HasSubstr(kKey))));
  EXPECT_THAT(capfenced.process().Errors(), Not(HasSubstr(kKey)));
  EXPECT_EQ(Process({"grep", "-rlD", "skip", kKey, capfenced.directory()}).Wait().status, 1);
  EXPECT_THAT(capfenced.Cli(RunOf({"--secret", "my-key"}, {"true"})).err, HasSubstr("no secret"));
}

TEST_F(Secrets, ASandboxThatHoldsEveryFileFindsNeitherItNorAKey) {
  const uint64_t family = CreateAgent({"fs:read=/", "fs:write=/", "unix:connect=/"});
  EXPECT_THAT(Run("agent", "api $url"), StartsWith("2.0 0 sk-test-capfence"));
  const pid_t broker = BrokerOf(capfenced, family);
  const std::string folder = capfenced.directory();
  Agent agent(capfenced, "agent");
  const auto read = [](const std::string& path) { return open(path.c_str(), O_RDONLY); };
  capfenced.TakeRecords();
  for (const std::string& path : {folder + "/state/secrets.key", folder + "/run/trust",
                                  fmt::format("{}/run/authorities/{}", folder, family)})
    EXPECT_EQ(agent.Try(read, path), OffLimits("fs:read", path));
  for (const auto& entry : std::filesystem::directory_iterator(folder + "/run/trust"))
    EXPECT_TRUE(entry.is_directory()) << "a sandbox could lock " << entry;
  for (const pid_t pid : {broker, capfenced.process().pid()}) {
    for (const char* file : {"mem", "environ"})
      EXPECT_LT(agent.Call(read, fmt::format("/proc/{}/{}", pid, file)), 0) << file;
    EXPECT_EQ(agent.Call(kill, pid, SIGSEGV), -EPERM);
  }
  for (const auto& socket : std::filesystem::directory_iterator(folder + "/run/brokers")) {
    const auto dial = [](const std::string& path) {
      return ConnectPath(::socket(AF_UNIX, SOCK_SEQPACKET, 0), path);
    };
    EXPECT_EQ(agent.Call(dial, socket.path().string()), -EPERM);
  }
  EXPECT_THAT(Run("agent", "echo forged >>$SSL_CERT_FILE"), HasSubstr("not permitted"));
  EXPECT_EQ(agent.Ask("POST", "/v1/secrets/key/rotate", {{"value", "my own key"}}).Code(),
            "forbidden");
  for (const char* route : {"/v1/secrets", "/v1/environment?files=true"})
    EXPECT_THAT(agent.Ask("GET", route).Ok().Dump(), Not(HasSubstr(kKey)));

  const std::string cores = MakeTemporaryDirectory();
  std::filesystem::permissions(cores, std::filesystem::perms::all);
  const std::string pattern = Checked(ReadFile("/proc/sys/kernel/core_pattern"));
  WriteFile("/proc/sys/kernel/core_pattern", cores + "/core");
  const rlimit any{RLIM_INFINITY, RLIM_INFINITY};
  Checked(prlimit(broker, RLIMIT_CORE, &any, nullptr), "allow a core dump");
  Checked(kill(broker, SIGABRT), "crash the broker");
  Await("the broker to end", [&] { return HasEnded(broker); });
  WriteFile("/proc/sys/kernel/core_pattern", pattern);
  EXPECT_TRUE(std::filesystem::is_empty(cores));
}

TEST_F(Secrets, ARedirectTakesOnlyThePlaceholderAndNoOtherFamilyTrustsTheAuthority) {
  CreateAgent({"net:connect=example.test"});
  EXPECT_EQ(Run("agent", "api --location-trusted $url/redirect"), "no key\n");
  const std::string authority = Run("agent", "printf %s $NODE_EXTRA_CA_CERTS");
  capfenced.Create("other", {{"secrets", List({"key"})}});
  EXPECT_THAT(Run("other", "api --capath /dev/null --cacert " + authority + " $url"),
              HasSubstr("(60) SSL certificate problem"));
  EXPECT_EQ(Run("other", "KEY=" + Run("agent", "printf %s $KEY") + " api $url"), "no key\n");
}

TEST_F(Secrets, OneThatIsLentEndsInMidStreamWithTheLendersRevoke) {
  capfenced.Create("agent", {{"grants", List({"net:connect=api.test", "fs:read=" + ProgramFolder(),
                                              "fs:exec=" + ProgramFolder()})}});
  const Held use = capfenced.Mint("agent", "secret:use", {"key"});
  Process agent = Begin("agent", R"sh(capfence run --name helper --secret key --ttl 10m -- bash -c "
    $(declare -f api); api $url/stream; echo ended with \$?; api $url")sh");
  agent.AwaitOutput("data: word");
  NetworkDenials();
  capfenced.Revoke(use);
  const std::string out = agent.Wait().out;
  EXPECT_THAT(out, HasSubstr("ended with 92\n"));
  EXPECT_THAT(out, HasSubstr(R"("reason":"revoked","errno":"EACCES")"));
  EXPECT_THAT(NetworkDenials(),
              ElementsAre("EACCES revoked secret:use key", "EACCES revoked secret:use key"));
}

TEST_F(Secrets, OneThatIsMintedForARunningTaskIsOneCommandAway) {
  capfenced.Create("agent", {{"grants", List({"net:connect=api.test", "fs:read=" + ProgramFolder(),
                                              "fs:exec=" + ProgramFolder()})}});
  Process agent =
      Begin("agent", R"sh(api $url; read -r; eval "$(capfence secret env)"; api $url)sh");
  agent.AwaitOutput("no key");
  capfenced.Mint("agent", "secret:use", {"key"});
  EXPECT_THAT(agent.Wait().out, StartsWith("no key\n2.0 0 sk-test-capfence"));
}

TEST_F(Secrets, ARuleAllowsItsRequestsAndWhySuggestsTheNext) {
  const std::string url = "https://" + Host();
  const Finished finished = capfenced.Cli(RunOf({"--name", "agent", "--secret", "key", "--http",
                                                 "GET " + url + "/v1", "--ro", ProgramFolder()},
                                                WithApi(R"sh(for way in '' '--noproxy api.test'; do
        api $way -o /dev/null -w '%{http_code} ' $url/v1/a --next -s -o /dev/null -w '%{http_code}\n' $way $url/v12; done
        : >/dev/tcp/api.test/$((port + 1)); capfence why)sh")));
  EXPECT_THAT(finished.out, StartsWith("200 403\n200 403\n"));
  EXPECT_THAT(finished.out, HasSubstr("cap mint agent net:http 'GET " + url + "/v12'"));
  const Strings denials = NetworkDenials();
  EXPECT_THAT(denials, Contains("EPERM no_capability net:http GET " + url + "/v12"));
  EXPECT_THAT(denials, Contains(StartsWith("EPERM no_capability net:connect api.test:")));
}

TEST_F(Secrets, CheckJudgesARequestWithoutItsQuery) {
  const std::string get = "GET https://" + Host();
  CreateAgent({"net:http=" + get + "/v1"});
  EXPECT_EQ(capfenced.Cli({"check", "agent", "net:http", get + "/v1?q=/a"}).status, 0);
  EXPECT_EQ(capfenced.Cli({"check", "agent", "net:http", get + "/v2?q=/v1"}).status, 1);
}

// curl stands in for a guest and its VMM. `scripts/demo vsock` has a real one.
TEST_F(Secrets, AGuestUsesOneOverVsock) {
  const std::string folder = MakeTemporaryDirectory();
  CreateAgent({"fs:write=" + folder, "fs:read=" + folder});
  capfenced.Post("/v1/sandboxes/agent/vsock", {{"path", folder + "/v"}, {"uid", 0}, {"gid", 0}})
      .Ok();
  EXPECT_THAT(Run("agent", "cd " + folder + R"sh(
    curl -sS --unix-socket v_7440 'http://host/v1/environment?files=true' >environment
    KEY=$(jq -r .placeholders.KEY environment)
    jq -r '.files["authority.pem"]' environment | basenc -d --base64url >authority 2>&-
    api --proxy socks5h://localhost$PWD/v_7441 --noproxy '' --cacert authority $url)sh"),
              StartsWith("2.0 0 sk-test-capfence"));
}

}  // namespace
}  // namespace capfence::test
