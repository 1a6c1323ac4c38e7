// Host names, through the broker's proxy.
#include <gmock/gmock-more-matchers.h>

#include "tests/guest/broker/name_server.h"

namespace capfence::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;
using namespace std::string_literals;

class Proxy : public BrokerTest {
 protected:
  void SetUp() override {
    BrokerTest::SetUp();
    capfenced.Create("agent");
    held.emplace(capfenced.Mint("agent", "net:connect", {"*.Example.test."}));
    proxy = ProxyOf("agent");
    agent.emplace(capfenced, "agent");
  }

  std::string At(std::string_view host) const {
    return fmt::format("{}:{}", host, site.address().port());
  }
  Fd Call() { return agent->Take(agent->Must(Dial, SOCK_STREAM, proxy)); }

  Fd Ask(std::string_view host) {
    Fd client = Call();
    Say(client, fmt::format("CONNECT {} HTTP/1.1\r\n\r\n", At(host)));
    return client;
  }

  struct Tunnel {
    Fd client;
    Fd server;

    void ExpectTraffic() const {
      Say(client, "out");
      EXPECT_EQ(ReceiveFrom(server.get()), "out");
      Say(server, "in");
      EXPECT_EQ(ReceiveFrom(client.get()), "in");
    }
    void ExpectCut(bool outward) const {
      // This may fail, since the broker also cuts a stream that is idle.
      send((outward ? client : server).get(), "late", 4, MSG_NOSIGNAL);
      EXPECT_EQ(HearAll(server) + HearAll(client), "");
    }
  };

  Tunnel Open(std::string_view host) {
    Fd client = Ask(host);
    const std::string reply = ReceiveFrom(client.get());
    if (reply != kEstablished) throw std::runtime_error(reply);
    Tunnel tunnel{std::move(client), site.Accept()};
    tunnel.ExpectTraffic();
    return tunnel;
  }

  void ExpectRefusal(std::string_view host, const std::string& reason,
                     const std::string& capability = "-") {
    const std::string error = capability == "-" ? "EPERM" : "EACCES";
    const HttpReply reply = ReadReply(Ask(host));
    EXPECT_THAT(reply.head, StartsWith("HTTP/1.1 403 Forbidden by capfence: " + reason + "\r\n"));
    EXPECT_EQ(reply.body.Text("errno") + " " + reply.body.Text("reason"), error + " " + reason);
    EXPECT_THAT(Denials(),
                ElementsAre(fmt::format("{} {} {} {}", error, reason, At(host), capability)));
    EXPECT_TRUE(site.IsQuiet());
  }

  const Server site{SOCK_STREAM, "0.0.0.0"};
  std::optional<Held> held;
  std::optional<Agent> agent;
  Address proxy;
};

TEST_F(Proxy, ANameReachesOnlyWhatItCovers) {
  for (const char* host : {"api.example.test", "API.Example.Test.", "deep.er.example.test"})
    Open(host);
  EXPECT_THAT(Denials(), IsEmpty());
  ExpectRefusal("example.test", "no_capability");
  ExpectRefusal(kPublicAddress, "no_capability");
  const Address direct("11.0.0.6", site.address().port());
  EXPECT_EQ(agent->Try(Dial, SOCK_STREAM, direct), NoCapability("net:connect", direct.Text()));
  EXPECT_EQ(agent->Try(Probe, Address("::1", 9)), NoCapability("net:connect", "[::1]:9"));
  EXPECT_EQ(agent->Try(Probe, proxy), NoCapability("net:connect", proxy.Text()));
  capfenced.Mint("agent", "net:connect", {kPublicAddress});
  Open(kPublicAddress);
  for (const char* host :
       {"2130706433", "127.1", "0x7f.1", "*.example.test", "a@api.example.test"}) {
    EXPECT_EQ(ReadReply(Ask(host)).body.Code(), "bad_scope") << host;
  }
  EXPECT_EQ(capfenced.Cli({"check", "agent", "net:connect", "api.example.test:1"}).status, 0);
  EXPECT_THAT(capfenced.Cli({"why", "agent"}).out,
              HasSubstr("cap mint agent net:connect " + At("example.test")));
}

TEST_F(Proxy, ADenialHasTheHooksReasonAndRecord) {
  ReadReply(Ask("example.test"));
  const Json record = capfenced.TakeRecords("denied").at(0);
  EXPECT_EQ(record.Number("pid"), agent->pid());
  EXPECT_EQ(record.Text("comm") + " " + record.Text("class"), "guest_test net:connect");
  EXPECT_EQ(record.Number("fence"), capfenced.Fence());
  EXPECT_EQ(capfenced.Show("agent").Number("denials"), 1);

  ExpectRefusal("example.test", "expired",
                capfenced.MintExpired("agent", "net:connect", {"example.test"}).id);
  capfenced.Act("suspend", "agent");
  ExpectRefusal("api.example.test", "suspended", held->id);
  capfenced.Act("resume", "agent");
  capfenced.Apply(ConnectRules("'*'", "deny = ['api.example.test']"));
  ExpectRefusal("api.example.test", "out_of_policy", held->id);
  capfenced.Apply(ConnectRules("'*'", "requires = ['net:raw']\n[classes.'net:raw']"));
  ExpectRefusal("api.example.test", "prerequisite_missing", held->id);
  capfenced.ForcePublish(ConnectRules("'*.test'"));
  capfenced.Create("later");
  ExpectRefusal("api.example.test", "stale_epoch", held->id);
  capfenced.Revoke(*held);
  ExpectRefusal("api.example.test", "revoked", held->id);
}

TEST_F(Proxy, NamesAreDelegatedAndNarrowedAsAddressesAre) {
  capfenced.Create("child");
  EXPECT_EQ(
      capfenced.TryDelegate(held->token, "child", {{"scopes", List({"example.test"})}}).Code(),
      "scope_exceeds");
  const Held part = capfenced.Delegate(*held, "child", {{"except", List({"*.er.example.test"})}});
  agent.emplace(capfenced, "child");
  const Tunnel tunnel = Open("api.example.test");
  ExpectRefusal("deep.er.example.test", "no_capability");
  capfenced.Revoke(*held);
  tunnel.ExpectCut(true);
  EXPECT_THAT(Denials(), ElementsAre("EACCES revoked " + At("api.example.test") + " " + part.id));
}

TEST_F(Proxy, AStreamEndsWithItsCapabilityAndOthersGoOn) {
  const Held apex = capfenced.Mint("agent", "net:connect", {"example.test"});
  const Tunnel outward = Open("example.test");
  const Tunnel inward = Open("example.test");
  const Tunnel narrowed = Open("api.example.test");
  const Tunnel other = Open("deep.er.example.test");
  capfenced.Revoke(apex);
  outward.ExpectCut(true);
  inward.ExpectCut(false);
  narrowed.ExpectTraffic();
  capfenced.Apply(ConnectRules("'*.er.example.test'"));
  narrowed.ExpectCut(true);
  other.ExpectTraffic();
  const std::string revoked = "EACCES revoked " + At("example.test") + " " + apex.id;
  EXPECT_THAT(Denials(),
              ElementsAre(revoked, revoked,
                          "EACCES out_of_policy " + At("api.example.test") + " " + held->id));

  capfenced.Mint("agent", "net:connect", {"*.er.example.test"}, {{"ttl", "1s"}});
  capfenced.Revoke(*held);
  const BootTime end = BootNow() + 1'000'000'000;
  send(other.client.get(), "x", 1,
       MSG_NOSIGNAL);  // So that the broker holds a verdict that will expire.
  AwaitReadable(other.server.get(), "a byte, or the end");
  recv(other.server.get(), std::array<char, 1>().data(), 1, 0);
  AwaitBootTime(end);
  send(other.client.get(), "x", 1, MSG_NOSIGNAL);
  EXPECT_EQ(HearAll(other.server), "");
  EXPECT_THAT(Denials(), ElementsAre(StartsWith("EACCES expired")));
}

TEST_F(Proxy, ANameLeadsToAnInternalAddressOnlyByARuleWithinItsRange) {
  ReadReply(Ask("inner.example.test"));
  EXPECT_EQ(capfenced.TakeRecords("denied").at(0).Text("address"), At("127.0.0.2"));
  ExpectRefusal("inner.example.test", "out_of_policy", held->id);
  EXPECT_THAT(capfenced.Cli({"why", "agent"}).out, HasSubstr("127.0.0.2"));
  capfenced.Apply(ConnectRules("'*', '127.0.0.0/24'"));
  const Tunnel tunnel = Open("inner.example.test");
  capfenced.Apply(ConnectRules("'*'", "deny = ['" + kPublicAddress + "']"));
  tunnel.ExpectCut(true);
  Denials();
  ExpectRefusal("api.example.test", "out_of_policy", held->id);
}

TEST_F(Proxy, NorToAPublicAddressOfTheHostItself) {
  const auto let_the_daemon_notice = [] { AwaitBootTime(BootNow() + 1'000'000'000); };
  Open("api.example.test");
  OutputOf({"ip", "address", "add", kPublicAddress + "/32", "dev", "lo"});
  let_the_daemon_notice();
  ExpectRefusal("api.example.test", "out_of_policy", held->id);
  capfenced.Apply(ConnectRules("'*', '" + kPublicAddress + "'"));
  Open("api.example.test");
  OutputOf({"ip", "address", "delete", kPublicAddress + "/32", "dev", "lo"});
  OutputOf({"ip", "route", "replace", "local", kPublicAddress, "dev", "lo"});
  let_the_daemon_notice();
}

TEST_F(Proxy, ANameIsResolvedOnceAndOnlyIfItIsAllowed) {
  NameServer names;
  ExpectRefusal("secret.elsewhere.test", "no_capability");
  EXPECT_THAT(names.TakeQuestions(), IsEmpty());
  const Tunnel tunnel = Open("shifty.example.test");
  EXPECT_EQ(Address::LocalEndOf(tunnel.server.get()).Text(), At(kPublicAddress));
  EXPECT_THAT(names.TakeQuestions(), ElementsAre("shifty.example.test"));
  names.AnswerWith("127.0.0.2");
  AwaitBootTime(BootNow() + 5 * kSecond);  // The broker remembers an answer for that long.
  ExpectRefusal("shifty.example.test", "out_of_policy", held->id);
}

TEST_F(Proxy, SpeaksSocks) {
  const auto ask = [&](const std::string& request) {
    Fd client = Call();
    Say(client, "\5\1\0"s);
    EXPECT_EQ(ReceiveFrom(client.get()), "\5\0"s);
    const uint16_t port = site.address().port();
    Say(client, "\5" + request + static_cast<char>(port >> 8) + static_cast<char>(port));
    return client;
  };
  Fd client = ask("\1\0\3\20api.example.test"s);
  EXPECT_THAT(ReceiveFrom(client.get()), StartsWith("\5\0"s));
  Tunnel{std::move(client), site.Accept()}.ExpectTraffic();
  EXPECT_THAT(HearAll(ask("\1\0\1\x7f\0\0\2"s)), StartsWith("\5\2"));
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability " + At("127.0.0.2") + " -"));
  EXPECT_THAT(HearAll(ask("\2\0\1\x7f\0\0\2"s)), StartsWith("\5\7"));
}

TEST_F(Proxy, AConnectionSpeaksOnlyForTheSandboxThatMadeIt) {
  EXPECT_EQ(ReadReply(ConnectTo(proxy)).body.Code(), "forbidden");
  Puppet other = Start("other", {{"grants", List({"net:connect=127.0.0.0/8"})}});
  const Fd client = Call();
  EXPECT_EQ(agent->Try(Send, agent->Pass(client.get())), kAllowed);
  const int passed = other.Pass(client.get());
  EXPECT_EQ(other.Try(Send, passed), Isolated(proxy.Text()));
  EXPECT_EQ(other.Try(Connect, passed, proxy), Isolated(proxy.Text()));
}

TEST_F(Proxy, BoundsHeadsAndConnectionsOfEachSandbox) {
  const Fd wordy = Call();
  Say(wordy, "GET http://api.example.test/ HTTP/1.1\r\nX: " + std::string(65536, 'x'));
  EXPECT_EQ(ReadReply(wordy).body.Text("reason"), "limit");
  Strings denials;
  Await("the record", [&] { return !(denials = Denials()).empty(); });
  EXPECT_THAT(denials, ElementsAre("EPERM limit the proxy -"));
  std::vector<Fd> silent(255);
  for (Fd& one : silent) one = Call();
  EXPECT_EQ(ReadReply(Call()).body.Text("reason"), "limit");
  EXPECT_TRUE(IsQuiet(silent.back().get()));
  capfenced.Create("other", {{"grants", List({"net:connect=api.example.test"})}});
  agent.emplace(capfenced, "other");
  Open("api.example.test");
}

TEST_F(Proxy, TheBrokerHasNoPrivilegeAndItsDeathFailsClosed) {
  const Tunnel tunnel = Open("api.example.test");
  const pid_t broker = BrokerOf(capfenced, 0);
  const std::string status = Checked(ReadFile(fmt::format("/proc/{}/status", broker)));
  for (const char* line : {"Uid:\t65534\t65534\t65534", "CapPrm:\t0000000000000000",
                           "NoNewPrivs:\t1", "Seccomp:\t2"}) {
    EXPECT_THAT(status, HasSubstr(line));
  }
  // It has no descriptor of a map, and its mapping lacks "mw", for "may write".
  const std::string proc = fmt::format("/proc/{}", broker);
  EXPECT_THAT(OutputOf({"ls", "-l", proc + "/fd"}), ::testing::Not(HasSubstr("bpf")));
  EXPECT_THAT(
      OutputOf({"awk", "/bpf-map/ {map = 1} map && /VmFlags/ {print; map = 0}", proc + "/smaps"}),
      StartsWith("VmFlags: rd sh mr ms "));
  Checked(kill(broker, SIGKILL), "kill the broker");
  EXPECT_EQ(HearAll(tunnel.client) + HearAll(tunnel.server), "");
  Await("the daemon to reap it", [&] { return kill(broker, 0) != 0; });
  Open("api.example.test");
}

}  // namespace
}  // namespace capfence::test
