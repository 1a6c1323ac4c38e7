// Host names, secrets, a roll and a revoke, from a container with a network of its own.
#include <gmock/gmock-more-matchers.h>

#include <filesystem>

#include "tests/guest/broker/api.h"
#include "tests/guest/containers/bundle.h"

namespace capfence::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;

class ContainerNetwork : public ContainerTest<ApiTest> {
 protected:
  void SetUp() override {
    ContainerTest::SetUp();
    OutputOf({"sh", "-ec", R"(ip netns add box
      ip link add to-box type veth peer name eth0 netns box
      ip address add 10.77.0.1/24 dev to-box; ip link set to-box up
      printf '%s\n' 'address add 10.77.0.2/24 dev eth0' 'link set eth0 up' \
        'route add default via 10.77.0.1' | ip -n box -batch -)"});
    box->UseHosts("network")
        .spec()["linux"]
        .at("namespaces")
        .as_array()
        .push_back({{"type", "network"}, {"path", "/run/netns/box"}});
    WriteFile(box->folder() + "/root/etc/resolv.conf", "nameserver 10.77.0.1\n");
    box->Mount("/usr", "/usr", "ro");
  }
  void TearDown() override {
    box.reset();
    OutputOf({"sh", "-ec", "ip link delete to-box; ip netns delete box"});
    ContainerTest::TearDown();
  }

  // Of api.js, without TLS.
  static std::string Site(const std::string& name = "site.test") {
    return fmt::format("{}:{}", name, std::stoi(Host().substr(Host().find(':') + 1)) + 1);
  }
  std::string Fetch(const std::string& site) const { return box->Exec("wget -qO- http://" + site); }
  Held Connection() {
    for (const Json& held : capfenced.Show("box").Objects("capabilities")) {
      if (held.Text("class") == "net:connect") return Held(held);
    }
    throw std::runtime_error("the sandbox has no net:connect");
  }

  std::optional<Bundle> box{std::in_place};
};

TEST_F(ContainerNetwork, ItReachesANameThroughARollUntilThatIsRevokedAndAsksWhy) {
  box->Annotate("connect", Site()).Start();
  EXPECT_EQ(Fetch(Site()), "hello\n");
  EXPECT_THAT(Fetch(Site(kPublicAddress)), HasSubstr("not permitted"));
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability net:connect " + Site(kPublicAddress)));
  EXPECT_THAT(Fetch(Site("other.test")), HasSubstr("bad address"));
  capfenced.TakeRecords();

  const uint64_t epoch = capfenced.Apply(ConnectRules("'*.test'"));
  EXPECT_EQ(capfenced.Show("box").Number("epoch"), epoch);
  EXPECT_EQ(Fetch(Site()), "hello\n");
  EXPECT_THAT(Denials(), IsEmpty());

  capfenced.Revoke(Connection());
  EXPECT_NE(Fetch(Site()), "hello\n");
  EXPECT_THAT(Denials(), ::testing::Contains(StartsWith("EACCES revoked net:connect site.test")));
  EXPECT_THAT(box->Exec("capfence why"), HasSubstr("EACCES (revoked)"));
}

TEST_F(ContainerNetwork, ARollThatDropsAnAddressCutsItsOpenConnection) {
  const Server server(SOCK_STREAM, "10.77.0.1");
  box->Annotate("connect", server.address().Text()).Start();
  Process client = box->BeginExec(
      fmt::format("bash -c 'exec 3<>/dev/tcp/10.77.0.1/{}; echo connected; read -r <&3'",
                  server.address().port()));
  client.AwaitOutput("connected");
  capfenced.TakeRecords();
  capfenced.Apply(ConnectRules("'192.0.2.1'"));
  EXPECT_THAT(client.Wait().err, HasSubstr("read error"));
  EXPECT_THAT(box->Exec(fmt::format("nc 10.77.0.1 {}", server.address().port())),
              HasSubstr("Permission denied"));
  EXPECT_THAT(Denials(),
              ::testing::Contains("EACCES out_of_policy net:connect " + server.address().Text()));
}

TEST_F(ContainerNetwork, TheProxyLeadsToTheHostsLoopbackOnlyByARuleOfThePolicy) {
  const Server server(SOCK_STREAM, "127.0.0.1");
  const std::string address = server.address().Text();
  box->Annotate("connect", address + " site.test").Start();
  const std::string tunnel =
      fmt::format(R"(printf 'CONNECT {} HTTP/1.1\r\n\r\n' | nc -w 1 127.0.0.1 {})", address,
                  ProxyOf("box").port());
  EXPECT_THAT(box->Exec(tunnel), StartsWith("HTTP/1.1 403"));
  EXPECT_TRUE(server.IsQuiet());
  EXPECT_THAT(Denials(), ElementsAre("EACCES out_of_policy net:connect " + address));
  capfenced.Apply(ConnectRules("'127.0.0.1'"));
  const Process client = box->BeginExec(tunnel);
  EXPECT_TRUE(server.Accept());
}

TEST_F(ContainerNetwork, ItUsesASecretAndNeverSeesIt) {
  capfenced.Apply(ConnectRules("'*'", "[containers]\nsecrets = ['key']"));
  box->Annotate("secret", "key").Start();
  const std::string seen = box->Exec(
      R"(curl -sS --compressed -H "Authorization: Bearer $KEY" https://)" + Host() + "; env");
  EXPECT_THAT(seen, StartsWith("2.0 0 sk-test-capfence"));
  EXPECT_THAT(seen, Not(HasSubstr(kKey)));
}

TEST_F(ContainerNetwork, WhileTheDaemonIsDownItStaysConfinedAndNothingStarts) {
  box->Annotate("connect", Site()).Mount(volume, "/work");
  box->Start(fmt::format(R"(until [ -e /work/go ]; do sleep 0.1; done
    {{ cat /work/file; wget -qO- http://{}; echo done; }} >/work/seen 2>&1; exec sleep 1000)",
                         Site(kPublicAddress)));
  Bundle second("second");
  Bundle ended("ended");
  ended.Start();
  capfenced.Stop(SIGKILL);
  WriteFile(volume + "/go", "");
  Await("the container",
        [&] { return ReadFile(volume + "/seen").value_or("").ends_with("done\n"); });
  EXPECT_THAT(Checked(ReadFile(volume + "/seen")),
              ::testing::AllOf(StartsWith("text\n"), HasSubstr("not permitted")));
  EXPECT_THAT(box->Exec("echo ran"), StartsWith("capfence: no_daemon"));
  EXPECT_THAT(second.Run("echo ran"), StartsWith("capfence: no_daemon"));
  EXPECT_EQ(ended.Runtime({"delete", "--force", "ended"}).status, 0);

  capfenced.Start();
  Await("the ended sandbox to go", [&] { return SandboxNames(capfenced) == Strings{"box"}; });
  EXPECT_EQ(Fetch(Site()), "hello\n");
  EXPECT_THAT(box->Exec("capfence status"), HasSubstr("box"));
}

}  // namespace
}  // namespace capfence::test
