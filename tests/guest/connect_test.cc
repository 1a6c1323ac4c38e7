// net:connect: every way to reach a peer, and what a scope covers.
#include <linux/netlink.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include <array>

#include "tests/guest/harness/fixture.h"

namespace capfence::test {
namespace {

Verdict NoConnect(const Server& server) {
  return NoCapability("net:connect", server.address().Text());
}

int Udp(int family = AF_INET) { return socket(family, SOCK_DGRAM, 0); }
int Tcp(int family = AF_INET) { return socket(family, SOCK_STREAM, 0); }

long ConnectAndSend(int fd, Address peer) { return Connect(fd, peer) < 0 ? -1 : Send(fd); }

// A loose source route by way of `hop`.
std::array<uint8_t, 8> SourceRoute(const Address& hop) {
  std::array<uint8_t, 8> option = {IPOPT_LSRR, 7, IPOPT_MINOFF};
  std::memcpy(&option[3], &reinterpret_cast<const sockaddr_in*>(hop.get())->sin_addr, 4);
  return option;
}

// A datagram, and its control messages.
struct Datagram {
  Address peer;
  size_t control_size = 0;
  alignas(cmsghdr) std::array<char, 96> control{};

  template <typename T>
  Datagram With(int level, int type, const T& value) const {
    Datagram longer = *this;
    const cmsghdr header{CMSG_LEN(sizeof(value)), level, type};
    std::memcpy(&longer.control.at(control_size), &header, sizeof(header));
    std::memcpy(&longer.control.at(control_size + sizeof(header)), &value, sizeof(value));
    longer.control_size += CMSG_SPACE(sizeof(value));
    return longer;
  }

  msghdr Header() {
    static iovec data{const_cast<char*>(kPayload.data()), kPayload.size()};
    return {const_cast<sockaddr*>(peer.get()), peer.size(), &data, 1, control.data(), control_size};
  }
};

long SendMessage(int fd, Datagram datagram) {
  const msghdr header = datagram.Header();
  return sendmsg(fd, &header, 0);
}

long SendBatch(int fd, Datagram first, Datagram second, Datagram third) {
  std::array<mmsghdr, 3> batch = {{{first.Header()}, {second.Header()}, {third.Header()}}};
  return sendmmsg(fd, batch.data(), batch.size(), 0);
}

void ExpectDatagrams(const Server& server, int count) {
  for (int i = 0; i < count; ++i) EXPECT_EQ(server.Receive(), kPayload);
  EXPECT_TRUE(server.IsQuiet());
}

struct Way {
  const char* name;
  int type;
  long (*send)(Address peer);
};

void PrintTo(const Way& way, std::ostream* out) { *out << way.name; }

const auto kWays = std::to_array<Way>({
    {"Tcp", SOCK_STREAM, [](Address peer) { return ConnectAndSend(Tcp(), peer); }},
    {"TcpMapped", SOCK_STREAM,
     [](Address peer) { return ConnectAndSend(Tcp(AF_INET6), peer.Mapped()); }},
    {"FastOpen", SOCK_STREAM, [](Address peer) { return SendTo(Tcp(), peer, MSG_FASTOPEN); }},
    {"FastOpenMapped", SOCK_STREAM,
     [](Address peer) { return SendTo(Tcp(AF_INET6), peer.Mapped(), MSG_FASTOPEN); }},
    {"FastOpenConnect", SOCK_STREAM,
     [](Address peer) {
       const int fd = Tcp();
       return SetOption(fd, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 1) < 0 ? -1
                                                                      : ConnectAndSend(fd, peer);
     }},
    {"UdpConnect", SOCK_DGRAM, [](Address peer) { return ConnectAndSend(Udp(), peer); }},
    {"Sendto", SOCK_DGRAM, [](Address peer) { return SendTo(Udp(), peer, 0); }},
    {"SendtoMapped", SOCK_DGRAM,
     [](Address peer) { return SendTo(Udp(AF_INET6), peer.Mapped(), 0); }},
    {"SendtoIpv4OnIpv6Socket", SOCK_DGRAM,
     [](Address peer) { return SendTo(Udp(AF_INET6), peer, 0); }},
    {"SendtoAfUnspec", SOCK_DGRAM,
     [](Address peer) { return SendTo(Udp(), peer.WithoutFamily(), 0); }},
    {"Sendmsg", SOCK_DGRAM, [](Address peer) { return SendMessage(Udp(), {peer}); }},
});

class EachWay : public GuestTest, public ::testing::WithParamInterface<Way> {};
INSTANTIATE_TEST_SUITE_P(Connect, EachWay, ::testing::ValuesIn(kWays),
                         ::testing::PrintToStringParamName());

TEST_P(EachWay, ReachesOnlyTheGrantedAddress) {
  const Server granted(GetParam().type, "127.0.0.2");
  const Server other(GetParam().type, "127.0.0.3");
  Puppet agent = Start("agent");
  capfenced.Mint("agent", "net:connect", {"127.0.0.2"});

  ASSERT_EQ(agent.Try(GetParam().send, granted.address()), kAllowed);
  EXPECT_EQ(granted.Receive(), kPayload);
  EXPECT_EQ(agent.Try(GetParam().send, other.address()), NoConnect(other));
  EXPECT_TRUE(other.IsQuiet());
}

// The agent is granted the address of one UDP server, and not that of the other.
class Datagrams : public GuestTest {
 protected:
  void SetUp() override {
    GuestTest::SetUp();
    capfenced.Create("agent");
    capability.emplace(capfenced.Mint("agent", "net:connect", {"127.0.0.2"}));
    agent.emplace(capfenced, "agent");
    fd = agent->Must(Udp, AF_INET);
  }

  const Server granted{SOCK_DGRAM, "127.0.0.2", FreshPort()};
  const Server other{SOCK_DGRAM, "127.0.0.3", granted.address().port()};
  const Datagram good{granted.address()};
  const Datagram bad{other.address()};
  std::optional<Held> capability;
  std::optional<Puppet> agent;
  int fd = -1;
};

TEST_F(Datagrams, EachEntryOfSendmmsgIsJudged) {
  ASSERT_EQ(agent->Try(SendBatch, fd, good, good, good), kAllowed);
  ExpectDatagrams(granted, 3);
  EXPECT_EQ(agent->Try(SendBatch, fd, bad, good, good), NoConnect(other));
  ExpectDatagrams(granted, 0);
  EXPECT_EQ(agent->Try(SendBatch, fd, good, bad, good), AllowedBut(NoConnect(other)));
  ExpectDatagrams(granted, 1);
  EXPECT_EQ(agent->Try(SendBatch, fd, good, good, bad), AllowedBut(NoConnect(other)));
  ExpectDatagrams(granted, 2);
  EXPECT_TRUE(other.IsQuiet());
}

TEST_F(Datagrams, AConnectedSocketCannotNameAnotherPeer) {
  ASSERT_EQ(agent->Try(ConnectAndSend, fd, granted.address()), kAllowed);
  EXPECT_EQ(agent->Try(SendTo, fd, other.address(), 0), NoConnect(other));
  EXPECT_EQ(agent->Try(SendTo, fd, other.address().WithoutFamily(), 0), NoConnect(other));
  EXPECT_EQ(agent->Try(Connect, fd, other.address()), NoConnect(other));
  EXPECT_TRUE(other.IsQuiet());
}

TEST_F(Datagrams, ACorkedSocketIsJudgedByItsFirstPeer) {
  capfenced.Mint("agent", "net:connect", {"127.0.0.3"});
  const int ipv6 = agent->Must(Udp, AF_INET6);
  ASSERT_EQ(agent->Try(SendTo, fd, granted.address(), MSG_MORE), kAllowed);
  ASSERT_EQ(agent->Try(SendTo, ipv6, granted.address().Mapped(), MSG_MORE), kAllowed);
  capfenced.Revoke(*capability);

  const Verdict revoked = Denied("revoked", *capability, granted.address().Text());
  EXPECT_EQ(agent->Try(SendTo, fd, other.address(), 0), revoked);
  EXPECT_EQ(agent->Try(Write, fd), revoked);
  EXPECT_EQ(agent->Try(SendTo, ipv6, other.address().Mapped(), 0), revoked);
  EXPECT_TRUE(granted.IsQuiet());
}

TEST_F(Datagrams, AnUnconnectedSocketHearsAnswersUntilTheRevoke) {
  ASSERT_EQ(agent->Try(SendTo, fd, granted.address(), 0), kAllowed);
  const Address asker("127.0.0.1",
                      agent->Must([](int own) { return Address::LocalEndOf(own).port(); }, fd));
  Checked(SendTo(granted.fd(), asker, 0), "answer");
  Checked(SendTo(granted.fd(), asker, 0), "answer");

  EXPECT_EQ(agent->Try(Receive, fd), kAllowed);
  capfenced.Revoke(*capability);
  EXPECT_EQ(agent->Try(Receive, fd), Denied("revoked", *capability, granted.address().Text()));
}

TEST_F(Datagrams, RoutingOptionsCannotBeSet) {
  const auto set_route = [](int own, Address hop) {
    const auto route = SourceRoute(hop);
    return setsockopt(own, IPPROTO_IP, IP_OPTIONS, route.data(), route.size());
  };
  EXPECT_EQ(agent->Try(SetOption, fd, IPPROTO_IP, IP_TOS, 0), kAllowed);
  EXPECT_EQ(agent->Try(set_route, fd, other.address()),
            Isolated(OptionName(IPPROTO_IP, IP_OPTIONS)));
  EXPECT_EQ(agent->Try(set_route, agent->Must(Tcp, AF_INET), other.address()),
            Isolated(OptionName(IPPROTO_IP, IP_OPTIONS)));

  const int ipv6 = agent->Must(Udp, AF_INET6);
  EXPECT_EQ(agent->Try(SetOption, ipv6, IPPROTO_IPV6, IPV6_TCLASS, 0), kAllowed);
  for (const int option : {IPV6_RTHDR, IPV6_2292RTHDR, IPV6_2292PKTOPTIONS, IPV6_NEXTHOP}) {
    EXPECT_EQ(agent->Try(SetOption, ipv6, IPPROTO_IPV6, option, 0),
              Isolated(OptionName(IPPROTO_IPV6, option)));
  }
}

TEST_F(Datagrams, RoutingOptionsCannotRideOnAMessage) {
  const Datagram harmless = good.With(IPPROTO_IP, IP_TTL, 9);
  const Datagram routed = harmless.With(IPPROTO_IP, IP_RETOPTS, SourceRoute(other.address()));
  const Verdict refused = Isolated(OptionName(IPPROTO_IP, IP_RETOPTS));

  ASSERT_EQ(agent->Try(SendBatch, fd, harmless, harmless, harmless), kAllowed);
  ExpectDatagrams(granted, 3);
  EXPECT_EQ(agent->Try(SendMessage, fd, routed), refused);
  // The kernel calls no LSM hook for an entry that repeats the address.
  for (const int own : {fd, agent->Must(Udp, AF_INET6)}) {
    EXPECT_EQ(agent->Try(SendBatch, own, good, routed, good), AllowedBut(refused));
    ExpectDatagrams(granted, 1);
    EXPECT_EQ(agent->Try(SendBatch, own, good, good, routed), AllowedBut(refused));
    ExpectDatagrams(granted, 2);
  }
  EXPECT_TRUE(other.IsQuiet());
}

using Scopes = GuestTest;

TEST_F(Scopes, ARangeOfPortsIncludesBothEnds) {
  const uint16_t first = FreshPort(4);
  Puppet agent = Start("agent");
  capfenced.Mint("agent", "net:connect", {fmt::format("127.0.0.2:{}-{}", first + 1, first + 2)});
  for (const int offset : {0, 1, 2, 3}) {
    const Server server(SOCK_STREAM, "127.0.0.2", first + offset);
    EXPECT_EQ(agent.Try(Dial, SOCK_STREAM, server.address()),
              offset == 1 || offset == 2 ? kAllowed : NoConnect(server));
  }
}

TEST_F(Scopes, APrefixEndsAtItsLastBit) {
  struct Case {
    const char *scope, *inside, *outside;
  };
  // The whole network becomes local, as 127.0.0.0/8 is.
  OutputOf({"ip", "-6", "route", "replace", "local", "fd00::/16", "dev", "lo"});
  WriteFile("/proc/sys/net/ipv6/ip_nonlocal_bind", "1");
  Puppet agent = Start("agent");
  for (const Case& each : {Case{"127.1.0.0/17", "127.1.127.255", "127.1.128.0"},
                           Case{"127.2.0.2/31", "127.2.0.3", "127.2.0.1"},
                           Case{"fd00:1::/63", "fd00:1:0:1::1", "fd00:1:0:2::1"},
                           Case{"fd00:2::/64", "fd00:2::ffff:0:0:1", "fd00:2:0:1::1"},
                           Case{"fd00:3::/65", "fd00:3::7fff:0:0:1", "fd00:3::8000:0:0:1"},
                           Case{"fd00:4::2/127", "fd00:4::3", "fd00:4::1"},
                           Case{"fd00:5::2", "fd00:5::2", "fd00:5::3"}}) {
    const Server inside(SOCK_DGRAM, each.inside);
    const Server outside(SOCK_DGRAM, each.outside);
    capfenced.Mint("agent", "net:connect", {each.scope});
    EXPECT_EQ(agent.Try(Probe, inside.address()), kAllowed) << each.scope;
    EXPECT_EQ(agent.Try(Probe, outside.address()), NoConnect(outside)) << each.scope;
  }
}

TEST_F(Scopes, NeitherFamilyCoversTheOther) {
  const Server ipv4(SOCK_STREAM, "127.0.0.1");
  const Server ipv6(SOCK_STREAM, "::1");
  Puppet four = Start("four", {{"grants", List({"net:connect=0.0.0.0/0"})}});
  Puppet six = Start("six", {{"grants", List({"net:connect=[::]/0"})}});

  EXPECT_EQ(four.Try(Dial, SOCK_STREAM, ipv4.address()), kAllowed);
  EXPECT_EQ(four.Try(Dial, SOCK_STREAM, ipv6.address()), NoConnect(ipv6));
  EXPECT_EQ(six.Try(Dial, SOCK_STREAM, ipv6.address()), kAllowed);
  EXPECT_EQ(six.Try(Dial, SOCK_STREAM, ipv4.address()), NoConnect(ipv4));
  EXPECT_EQ(six.Try(Dial, SOCK_STREAM, ipv4.address().Mapped()), NoConnect(ipv4));
}

TEST_F(Scopes, Ipv6IsJudgedOnEverySend) {
  const Server granted(SOCK_DGRAM, "::1");
  const Server other(SOCK_DGRAM, "::1");
  Puppet agent = Start("agent");
  const Held capability = capfenced.Mint("agent", "net:connect", {granted.address().Text()});
  const int fd = agent.Must(Udp, AF_INET6);

  ASSERT_EQ(agent.Try(SendTo, fd, granted.address(), 0), kAllowed);
  EXPECT_EQ(agent.Try(SendTo, fd, other.address(), 0), NoConnect(other));
  ASSERT_EQ(agent.Try(ConnectAndSend, fd, granted.address()), kAllowed);
  const int corked = agent.Must(Udp, AF_INET6);
  ASSERT_EQ(agent.Try(SendTo, corked, granted.address(), MSG_MORE), kAllowed);
  capfenced.Revoke(capability);
  EXPECT_EQ(agent.Try(Send, fd), Denied("revoked", capability, granted.address().Text()));
  EXPECT_EQ(agent.Try(Send, corked), Denied("revoked", capability, granted.address().Text()));
  ExpectDatagrams(granted, 2);
  EXPECT_TRUE(other.IsQuiet());
}

TEST_F(Scopes, AnExceptionBindsItsOwnCapabilityAndItsChildren) {
  const Server usual(SOCK_DGRAM, "127.0.0.2");
  const Server excepted(SOCK_DGRAM, "127.0.0.3");
  Puppet parent = Start("parent");
  Puppet child = Start("child");
  const Held wide =
      capfenced.Mint("parent", "net:connect", {"127.0.0.0/8"}, {{"except", List({"127.0.0.3"})}});
  capfenced.Delegate(wide, "child", {{"scopes", List({"127.0.0.0/24"})}});

  for (Puppet* agent : {&parent, &child}) {
    EXPECT_EQ(agent->Try(Probe, usual.address()), kAllowed);
    EXPECT_EQ(agent->Try(Probe, excepted.address()), NoConnect(excepted));
  }
  capfenced.Mint("parent", "net:connect", {"127.0.0.0/16"});
  EXPECT_EQ(parent.Try(Probe, excepted.address()), kAllowed);
}

TEST_F(Scopes, ADenyRuleBeatsAMoreSpecificAllowAndAnyGrant) {
  const Server usual(SOCK_DGRAM, "127.0.0.2");
  const Server denied(SOCK_DGRAM, "127.0.1.1");
  capfenced.Apply(R"([classes."net:connect"]
                     allow = ["127.0.0.0/8", "127.0.1.1"]
                     deny = ["127.0.1.0/24"])");
  Puppet agent = Start("agent");
  const Held capability = capfenced.Mint("agent", "net:connect", {"127.0.0.2", "127.0.1.1"});

  EXPECT_EQ(agent.Try(Probe, usual.address()), kAllowed);
  EXPECT_EQ(agent.Try(Probe, denied.address()),
            Denied("out_of_policy", capability, denied.address().Text()));
}

TEST_F(Scopes, AnUnspecifiedPeerIsJudgedByWhereItLeads) {
  const Server loopback(SOCK_STREAM, "127.0.0.1", FreshPort());
  const uint16_t port = loopback.address().port();
  const Server ipv6(SOCK_STREAM, "::1", port);
  const Address any("0.0.0.0", port);
  Puppet agent = Start("agent");
  capfenced.Mint("agent", "net:connect", {"0.0.0.0", "[::]"});

  EXPECT_EQ(agent.Try(Dial, SOCK_STREAM, any), NoConnect(loopback));
  EXPECT_EQ(agent.Try(Dial, SOCK_STREAM, any.Mapped()), NoConnect(loopback));
  EXPECT_EQ(agent.Try(Dial, SOCK_STREAM, Address("::", port)), NoConnect(ipv6));
  EXPECT_EQ(agent.Try(SendTo, agent.Must(Tcp, AF_INET), any, MSG_FASTOPEN), Isolated(any.Text()));
  EXPECT_TRUE(loopback.IsQuiet());

  capfenced.Mint("agent", "net:connect", {"127.0.0.1"});
  EXPECT_EQ(agent.Try(ConnectAndSend, agent.Must(Tcp, AF_INET), any), kAllowed);
  EXPECT_EQ(loopback.Receive(), kPayload);
  const Server datagrams(SOCK_DGRAM, "127.0.0.3", port);
  const int bound = agent.Must(OpenBound, SOCK_DGRAM, Address("127.0.0.3"));
  EXPECT_EQ(agent.Try(Connect, bound, any), NoConnect(datagrams));
  EXPECT_TRUE(ipv6.IsQuiet());
}

TEST_F(Scopes, AStreamEitherChoosesItsOwnEndOrConnectsToAnUnspecifiedPeer) {
  const auto bind_to_device = [](int fd) { return SetOption(fd, SOL_SOCKET, SO_BINDTOIFINDEX, 1); };
  Puppet agent = Start("agent");
  capfenced.Mint("agent", "net:connect", {"127.0.0.0/8", "[::1]"});
  for (const auto& [unspecified, loopback] : {std::pair{"0.0.0.0", "127.0.0.1"}, {"::", "::1"}}) {
    const Server server(SOCK_STREAM, loopback);
    const Address any(unspecified, server.address().port());
    const Address own(loopback);
    const int on_device = agent.Must(Tcp, any.family());
    agent.Must(bind_to_device, on_device);
    for (const int steered : {on_device, agent.Must(OpenBound, SOCK_STREAM, own)}) {
      EXPECT_EQ(agent.Try(Connect, steered, any), Isolated(any.Text()));
    }
    EXPECT_TRUE(server.IsQuiet());
    EXPECT_EQ(agent.Try(Connect, on_device, server.address()), kAllowed);

    const int aimed = agent.Must(OpenBound, SOCK_STREAM, Address(unspecified));
    EXPECT_EQ(agent.Try(Connect, aimed, any), kAllowed);
    EXPECT_EQ(agent.Try(Bind, aimed, own), Isolated(own.Text()));
    EXPECT_EQ(agent.Try(bind_to_device, aimed), Isolated(OptionName(SOL_SOCKET, SO_BINDTOIFINDEX)));
  }
}

using Protocols = GuestTest;

TEST_F(Protocols, AProgramThatTriesMptcpFallsBackToTcp) {
  const Server server(SOCK_STREAM, "127.0.0.2");
  Puppet agent = Start("agent", {{"grants", List({"net:connect=127.0.0.2"})}});
  const auto prefer_mptcp = [](Address peer) {
    const int fd = socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP);
    return ConnectAndSend(fd < 0 && errno == EPROTONOSUPPORT ? Tcp() : fd, peer);
  };

  ASSERT_TRUE(Fd(socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP)));
  EXPECT_EQ(agent.Try(prefer_mptcp, server.address()),
            AllowedBut(Isolated(SocketName(AF_INET, SOCK_STREAM, IPPROTO_MPTCP), EPROTONOSUPPORT)));
  EXPECT_EQ(server.Receive(), kPayload);
}

TEST_F(Protocols, ThoseThatNoClassCoversAreRefusedWhateverIsGranted) {
  Puppet agent = Start("agent", {{"grants", List({"net:connect=0.0.0.0/0", "net:raw"})}});
  EXPECT_EQ(agent.Try(socket, AF_UNIX, SOCK_STREAM, 0), kAllowed);
  EXPECT_EQ(agent.Try(socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE), kAllowed);
  using Kind = std::array<int, 3>;
  for (const auto& [family, type, protocol] :
       {Kind{AF_VSOCK, SOCK_STREAM, 0}, Kind{AF_ALG, SOCK_SEQPACKET, 0}, Kind{AF_XDP, SOCK_RAW, 0},
        Kind{AF_TIPC, SOCK_DGRAM, 0}, Kind{AF_NETLINK, SOCK_RAW, NETLINK_AUDIT},
        Kind{AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG}, Kind{AF_INET, SOCK_STREAM, IPPROTO_SCTP},
        Kind{AF_INET, SOCK_SEQPACKET, 0}, Kind{AF_INET6, SOCK_DGRAM, IPPROTO_UDPLITE}}) {
    EXPECT_EQ(agent.Try(socket, family, type, protocol),
              Isolated(SocketName(family, type, protocol)));
  }
}

}  // namespace
}  // namespace capfence::test
