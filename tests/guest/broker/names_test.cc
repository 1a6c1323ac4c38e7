// Host names in a program that knows of no proxy.
#include <gmock/gmock-more-matchers.h>
#include <netdb.h>

#include "tests/guest/broker/name_server.h"

namespace capfence::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;
using namespace std::string_literals;

// Gives the name's IPv4 address.
long Resolve(const std::string& name) {
  const addrinfo hints{.ai_family = AF_INET};
  addrinfo* found = nullptr;
  const int status = getaddrinfo(name.c_str(), nullptr, &hints, &found);
  errno = status == EAI_NONAME ? ENOENT : EAGAIN;
  return status == 0 ? long{reinterpret_cast<const sockaddr_in*>(found->ai_addr)->sin_addr.s_addr}
                     : -1;
}

Address AddressFrom(long resolved, uint16_t port) {
  if (resolved < 0) throw std::runtime_error("the name does not resolve");
  return Address(inet_ntoa({static_cast<in_addr_t>(resolved)}), port);
}

long HasPeer(int fd, Address wanted) {
  sockaddr_storage peer{};
  socklen_t size = sizeof(peer);
  return getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size) == 0 &&
         std::memcmp(&peer, wanted.get(), size) == 0;
}

// As musl and c-ares do: they drop a reply that comes from another address. Gives the reply's last
// four bytes.
long ResolveBySendTo(Address server) {
  const std::string query = "id\1\0\0\1\0\0\0\0\0\0\3dns\4test\0\0\1\0\1"s;
  const Fd asking(socket(server.family(), SOCK_DGRAM, 0));
  if (sendto(asking.get(), query.data(), query.size(), 0, server.get(), server.size()) < 0)
    return -1;
  std::array<char, 512> reply{};
  sockaddr_storage from{};
  socklen_t size = sizeof(from);
  const ssize_t got = recvfrom(asking.get(), reply.data(), reply.size(), 0,
                               reinterpret_cast<sockaddr*>(&from), &size);
  if (got < 4 || std::memcmp(&from, server.get(), size) != 0) return -1;
  in_addr_t address = 0;
  std::memcpy(&address, &reply.at(got - 4), sizeof(address));
  return address;
}

class Names : public BrokerTest {
 protected:
  void SetUp() override {
    BrokerTest::SetUp();
    capfenced.Create("agent");
    agent.emplace(capfenced, "agent");
  }

  uint16_t port() const { return site.address().port(); }
  std::string At(std::string_view host) const { return fmt::format("{}:{}", host, port()); }
  Held Grant(std::string_view host) { return capfenced.Mint("agent", "net:connect", {At(host)}); }
  Address LookUp(const std::string& name) {
    return AddressFrom(agent->Call(Resolve, name), port());
  }

  // Gives the puppet's socket and the site's.
  std::pair<int, Fd> Reach(const Address& address) {
    const int client = agent->Must(Dial, SOCK_STREAM, address);
    EXPECT_EQ(agent->Call(HasPeer, client, address), 1);
    agent->Must(Send, client);
    Fd server = site.Accept();
    EXPECT_EQ(ReceiveFrom(server.get()), kPayload);
    Say(server, "y");
    EXPECT_EQ(agent->Try(Receive, client), kAllowed);
    return {client, std::move(server)};
  }

  const Server site{SOCK_STREAM, kPublicAddress};
  std::optional<Agent> agent;
  NameServer name_server;
};

TEST_F(Names, OneThatIsHeldResolvesAndConnectsUntilItsRevoke) {
  EXPECT_EQ(agent->Call(Resolve, "dns.test"s), -ENOENT);
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability dns.test -"));
  const Held held = Grant("dns.test");
  const Address address = LookUp("dns.test");
  EXPECT_THAT(address.Text(), StartsWith("198.18."));
  EXPECT_EQ(AddressFrom(agent->Call(ResolveBySendTo, name_server.address()), port()).Text(),
            address.Text());
  const auto [client, server] = Reach(address);

  capfenced.Revoke(held);
  EXPECT_EQ(HearAll(server), "");
  EXPECT_THAT(Denials(), ElementsAre("EACCES revoked " + At("dns.test") + " " + held.id));
  EXPECT_EQ(agent->Try(Send, client), Denied("revoked", held, At("dns.test")));
  EXPECT_EQ(agent->Try(Dial, SOCK_STREAM, address), Denied("revoked", held, At("dns.test")));
  EXPECT_EQ(agent->Call(Resolve, "dns.test"s), -ENOENT);
  EXPECT_THAT(Denials(), ElementsAre("EACCES revoked dns.test " + held.id));
}

// A JVM has no other kind.
TEST_F(Names, SoItDoesOnASocketOfIpv6) {
  Grant("dns.test");
  Reach(AddressFrom(agent->Call(ResolveBySendTo, name_server.address().Mapped()), port()).Mapped());
}

TEST_F(Names, NoQueryForAnotherLeavesTheHost) {
  Grant("*.dns.test");
  for (const std::string name : {"dns.test", "stolen.elsewhere.test"}) {
    EXPECT_EQ(agent->Call(Resolve, name), -ENOENT);
    EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability " + name + " -"));
  }
  EXPECT_THAT(name_server.TakeQuestions(), IsEmpty());
  EXPECT_THAT(capfenced.Cli({"why", "agent"}).out,
              HasSubstr("cap mint agent net:connect stolen.elsewhere.test"));
  EXPECT_EQ(agent->Call(Resolve, "absent.dns.test"s), -ENOENT);
  EXPECT_THAT(Denials(), IsEmpty());
  EXPECT_THAT(name_server.TakeQuestions(), ::testing::Contains("absent.dns.test"));
}

TEST_F(Names, ItsAddressIsGoodOnlyForItsPortsItsProtocolAndItsHolder) {
  Grant("dns.test");
  const Address address = LookUp("dns.test");
  EXPECT_EQ(agent->Try(Dial, SOCK_STREAM, AddressFrom(agent->Call(Resolve, "dns.test"s), 81)),
            NoCapability("net:connect", "dns.test:81"));
  EXPECT_EQ(agent->Try(Probe, address), NoCapability("net:connect", address.Text()));
  agent->TryCreate("child").Ok();
  Puppet child(capfenced, "agent/child");
  EXPECT_EQ(child.Try(Dial, SOCK_STREAM, address), NoCapability("net:connect", At("dns.test")));
  Puppet other = Start("other", {{"grants", List({"net:connect=dns.test"})}});
  EXPECT_EQ(other.Try(Dial, SOCK_STREAM, address), NoCapability("net:connect", address.Text()));
  const Fd connected = agent->Take(Reach(address).first);
  EXPECT_THAT(other.Try(Send, other.Pass(connected.get())), StartsWith("EPERM"));
}

TEST_F(Names, ASocketForLookupsHearsNoOtherHostAndCannotFloodTheDaemon) {
  const auto ask = [](int fd, Address server, int flags) {
    const std::string query = "id\1\0\0\1\0\0\0\0\0\0\11localhost\0\0\1\0\1"s;
    return sendto(fd, query.data(), query.size(), flags, server.get(), server.size());
  };
  const auto hear = [](int fd) {
    return recv(fd, std::array<char, 512>().data(), 512, MSG_DONTWAIT);
  };
  const int asking = agent->Must(socket, AF_INET, SOCK_DGRAM, 0);
  // The kernel fails this send after the hook, and before the socket is kept to loopback.
  EXPECT_EQ(agent->Try(ask, asking, name_server.address(), MSG_OOB), Unrecorded(EOPNOTSUPP));
  EXPECT_THAT(agent->Try(hear, asking), StartsWith("EPERM"));
  for (int round = 0; round < 2; ++round) {
    agent->Must(ask, asking, name_server.address(), 0);
    EXPECT_EQ(agent->Try(Receive, asking), kAllowed);
    agent->Must(Connect, asking, name_server.address().WithoutFamily());
    EXPECT_THAT(agent->Try(hear, asking), StartsWith("EPERM"));
  }

  capfenced.Mint("agent", "net:connect", {"127.0.0.0/8", "dns.test"});
  const Address daemon("127.64.0.1", ProxyOf("agent").port());
  EXPECT_EQ(agent->Try(ask, agent->Must(socket, AF_INET, SOCK_DGRAM, 0), daemon, 0),
            Isolated(daemon.Text()));
  EXPECT_EQ(agent->Try(Send, agent->Must(Dial, SOCK_DGRAM, daemon)), Isolated(daemon.Text()));
}

TEST_F(Names, OneInTheHostsFileWorksAndTheDenialNamesIt) {
  const Address listed = LookUp("api.example.test");
  EXPECT_EQ(listed.Text(), At(kPublicAddress));
  EXPECT_EQ(agent->Try(Dial, SOCK_STREAM, listed), NoCapability("net:connect", listed.Text()));
  EXPECT_THAT(capfenced.Cli({"why", "agent"}).out,
              HasSubstr("cap mint agent net:connect " + At("example.test")));
  Grant("api.example.test");
  Reach(listed);
  const Fd client = agent->Take(agent->Must(Dial, SOCK_STREAM, listed));
  Say(client, "GET / HTTP/1.1\r\nHost: example.test\r\n\r\n");
  EXPECT_EQ(ReadReply(client).status, 403);
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability " + At("example.test") + " -"));
}

TEST_F(Names, ASandboxThatHoldsTheNameServerStillGetsRealAddresses) {
  capfenced.Mint("agent", "net:connect", {name_server.address().Text(), kPublicAddress});
  EXPECT_EQ(LookUp("any.test").Text(), At(kPublicAddress));
  Grant("dns.test");
  for (const char* name : {"any.test", "dns.test"}) Reach(LookUp(name));
  EXPECT_THAT(Denials(), IsEmpty());
}

TEST_F(Names, TheyWorkInAPrivateNetworkAndInTheLaunchersOwn) {
  // It stays until its input ends, since the end of its sandbox resets what is still on its way.
  const Strings reach = Script(fmt::format(
      "printf x >/dev/tcp/dns.test/{0}; printf y >/dev/tcp/api.example.test/{0}; read -r", port()));
  const Strings grants = {"--connect", "dns.test", "--connect", "api.example.test"};
  for (const Strings& command :
       {capfenced.CliInShell("\"$@\"", RunOf(Concat(grants, {"--private-net"}), reach)),
        Concat({"unshare", "--net"},
               capfenced.CliInShell("ip link set lo up; \"$@\"", RunOf(grants, reach)))}) {
    Process running(command);
    const std::string got = site.Receive();
    EXPECT_THAT(got + site.Receive(), ::testing::AnyOf("xy", "yx"));
    EXPECT_EQ(running.Wait().err, "");
  }
}

TEST(BrokerRestart, AStreamOutlivesTheDaemonAndTheNextOneCanEndIt) {
  SetUpNames();
  Daemon daemon;
  const Server site(SOCK_STREAM, kPublicAddress);
  daemon.Create("agent");
  const Held held = daemon.Mint("agent", "net:connect", {"dns.test"});
  Puppet agent(daemon, "agent");
  const NameServer name_server;
  const Address address = AddressFrom(agent.Call(Resolve, "dns.test"s), site.address().port());
  const int client = agent.Must(Dial, SOCK_STREAM, address);
  const Fd server = site.Accept();
  const pid_t broker = BrokerOf(daemon, 0);
  for (const int signal : {SIGTERM, SIGKILL}) {
    daemon.Stop(signal);
    Say(server, "y");
    EXPECT_EQ(agent.Call(Receive, client), 1);
    daemon.Start();
    agent.Must(Send, client);
    EXPECT_EQ(ReceiveFrom(server.get()), kPayload);
  }
  agent.Must(Send, agent.Must(Dial, SOCK_STREAM, address));
  EXPECT_EQ(site.Receive(), kPayload) << "the address that it has still stands for the name";
  daemon.Revoke(held);
  EXPECT_EQ(HearAll(server), "");
  Await("the first daemon's broker to end", [&] { return HasEnded(broker); });
}

// Only the proxy can resolve the name.
TEST(UpstreamProxy, AHostWhoseOnlyWayOutIsAProxyReachesItsNames) {
  SetUpNames();
  const std::string folder = MakeTemporaryDirectory();
  const uint16_t port = FreshPort(2);
  WriteFile(folder + "/index.html", "hello\n");
  WriteFile(folder + "/hosts", kPublicAddress + " far.test\n");
  WriteFile(folder + "/conf", fmt::format("Port {}\nListen 127.0.0.1\nBasicAuth me word\n", port));
  const Process site({"busybox", "httpd", "-f", "-h", folder, "-p", std::to_string(port + 1)});
  const Process proxy(
      {"unshare", "--mount", "sh", "-c",
       fmt::format("mount --bind {0}/hosts /etc/hosts; exec tinyproxy -d -c {0}/conf", folder)});
  proxy.AwaitOutput("Accepting connections");
  const Daemon daemon({fmt::format("--upstream-proxy=http://me:word@127.0.0.1:{}", port)});
  const Finished finished =
      daemon.Cli(RunOf({"--connect", "far.test"},
                       Script(fmt::format("for way in '' --proxytunnel '--noproxy far.test'; do "
                                          "curl -sS $way http://far.test:{}; done",
                                          port + 1))));
  EXPECT_EQ(finished.out, "hello\nhello\nhello\n") << finished.err;
}

}  // namespace
}  // namespace capfence::test
