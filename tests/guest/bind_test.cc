// net:bind and net:raw, and sockets that come from outside the sandbox.
#include <fcntl.h>
#include <linux/if_tun.h>
#include <netinet/ip_icmp.h>
#include <sys/ioctl.h>

#include <array>

#include "tests/guest/harness/fixture.h"

namespace capfence::test {
namespace {

Verdict NoBind(const Address& local) { return NoCapability("net:bind", local.Text()); }

using Binding = GuestTest;

TEST_F(Binding, AChosenPortNeedsACapability) {
  const Address granted("127.0.0.2", FreshPort());
  const Address other_port("127.0.0.2", FreshPort());
  const Address other_ip("127.0.0.3", granted.port());
  Puppet agent = Start("agent", {{"grants", List({"net:connect=127.0.0.0/8"})}});
  capfenced.Mint("agent", "net:bind", {granted.Text()});

  for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
    EXPECT_EQ(agent.Try(OpenBound, type, granted), kAllowed);
    EXPECT_EQ(agent.Try(OpenBound, type, other_port), NoBind(other_port));
    EXPECT_EQ(agent.Try(OpenBound, type, other_ip), NoBind(other_ip));
    EXPECT_EQ(agent.Try(OpenBound, type, other_ip.Mapped()), NoBind(other_ip));
  }
}

TEST_F(Binding, PortZeroIsFreeButServingOnItIsNot) {
  Puppet agent = Start("agent");
  const auto port_of = [](int fd) { return Address::LocalEndOf(fd).port(); };
  const int stream = agent.Must(OpenBound, SOCK_STREAM, Address("127.0.0.2"));
  const int datagrams = agent.Must(OpenBound, SOCK_DGRAM, Address("127.0.0.2"));
  const Address stream_end("127.0.0.2", agent.Must(port_of, stream));
  const Address datagram_end("127.0.0.2", agent.Must(port_of, datagrams));
  Checked(Send(ConnectTo(datagram_end, SOCK_DGRAM).get()), "send");

  EXPECT_EQ(agent.Try(listen, stream, 1), NoBind(stream_end));
  EXPECT_EQ(agent.Try(Receive, datagrams), NoBind(datagram_end));
  EXPECT_EQ(agent.Try(listen, agent.Must(socket, AF_INET, SOCK_STREAM, 0), 1),
            NoBind(Address("0.0.0.0")));

  capfenced.Mint("agent", "net:bind", {"127.0.0.2"});
  EXPECT_EQ(agent.Try(listen, stream, 1), kAllowed);
  EXPECT_EQ(agent.Try(Receive, datagrams), kAllowed);
}

TEST_F(Binding, AWildcardNeedsItsOwnGrantInEachFamilyThatItServes) {
  const Address any("0.0.0.0", FreshPort());
  const Address any6("::", FreshPort());
  const Address dual("::", FreshPort());
  Puppet agent = Start("agent");
  capfenced.Mint("agent", "net:bind", {"127.0.0.0/8", "[::1]"});
  EXPECT_EQ(agent.Try(OpenListener, any), NoBind(any));
  EXPECT_EQ(agent.Try(Bind, agent.Must(socket, AF_INET, SOCK_STREAM, 0), any.WithoutFamily()),
            NoBind(any));
  EXPECT_EQ(agent.Try(OpenListener, any6), NoBind(any6));

  capfenced.Mint("agent", "net:bind", {"[::]"});
  EXPECT_EQ(agent.Try(OpenListener, dual), NoBind(Address("0.0.0.0", dual.port())));
  const int only6 = agent.Must(socket, AF_INET6, SOCK_STREAM, 0);
  agent.Must(SetOption, only6, IPPROTO_IPV6, IPV6_V6ONLY, 1);
  EXPECT_EQ(agent.Try(Bind, only6, any6), kAllowed);
  EXPECT_EQ(agent.Try(listen, only6, 1), kAllowed);

  capfenced.Mint("agent", "net:bind", {"0.0.0.0"});
  EXPECT_EQ(agent.Try(OpenListener, any), kAllowed);
  EXPECT_EQ(agent.Try(OpenListener, dual), kAllowed);
}

TEST_F(Binding, AWildcardCannotServeADeniedAddress) {
  const Address any("0.0.0.0", FreshPort());
  capfenced.Apply(R"([classes."net:bind"]
                     allow = ["0.0.0.0/0"]
                     deny = ["127.0.0.3"])");
  Puppet agent = Start("agent");
  const Held capability = capfenced.Mint("agent", "net:bind", {"0.0.0.0/0"});
  EXPECT_EQ(agent.Try(OpenListener, Address("127.0.0.2", FreshPort())), kAllowed);
  EXPECT_EQ(agent.Try(OpenListener, any), Denied("out_of_policy", capability, any.Text()));
}

TEST_F(Binding, ARevokeStopsTheListenerAndWhatItAccepted) {
  const Address local("127.0.0.2", FreshPort());
  Puppet agent = Start("agent");
  const Held capability = capfenced.Mint("agent", "net:bind", {local.Text()});
  const int listener = agent.Must(OpenListener, local);
  const Fd client = ConnectTo(local);
  const int accepted = agent.Must(Accept, listener);
  const Fd waiting = ConnectTo(local);  // Only now: handshakes need not end in order.
  Checked(Send(client.get()), "send");
  Checked(Send(client.get()), "send");
  ASSERT_EQ(agent.Try(Receive, accepted), kAllowed);
  ASSERT_EQ(agent.Try(Send, accepted), kAllowed);
  ASSERT_EQ(ReceiveFrom(client.get()), kPayload);

  // The right to connect to the client is not the right to serve it.
  capfenced.Mint("agent", "net:connect", {"127.0.0.0/8"});
  capfenced.Revoke(capability);
  const Verdict revoked = Denied("revoked", capability, local.Text());
  for (const auto use : {Send, Write, Receive, Read}) EXPECT_EQ(agent.Try(use, accepted), revoked);
  EXPECT_EQ(agent.Try(Accept, listener), revoked);
  EXPECT_EQ(agent.Try(listen, listener, 1), revoked);
  EXPECT_TRUE(IsQuiet(client.get()));
}

TEST_F(Binding, ADualStackConnectionLivesByTheGrantForItsFamily) {
  const uint16_t port = FreshPort();
  Puppet agent = Start("agent");
  const Held ipv4 = capfenced.Mint("agent", "net:bind", {"0.0.0.0"});
  capfenced.Mint("agent", "net:bind", {"[::]"});
  const int listener = agent.Must(OpenListener, Address("::", port));
  const Fd client4 = ConnectTo(Address("127.0.0.1", port));
  const int accepted4 = agent.Must(Accept, listener);
  const Fd client6 = ConnectTo(Address("::1", port));
  const int accepted6 = agent.Must(Accept, listener);
  ASSERT_EQ(agent.Try(Send, accepted4), kAllowed);

  capfenced.Revoke(ipv4);
  EXPECT_EQ(agent.Try(Send, accepted4), Denied("revoked", ipv4, Address("0.0.0.0", port).Text()));
  EXPECT_EQ(agent.Try(Send, accepted6), kAllowed);
}

TEST_F(Binding, AnAcceptedSocketGetsNoNewPeer) {
  const Address local("127.0.0.2", FreshPort());
  const Server server(SOCK_STREAM, "127.0.0.3");
  Puppet agent =
      Start("agent", {{"grants", List({"net:bind=127.0.0.2", "net:connect=127.0.0.3"})}});
  const int listener = agent.Must(OpenListener, local);
  const Fd client = ConnectTo(local);
  const int fd = agent.Must(Accept, listener);
  agent.Must(Connect, fd, local.WithoutFamily());

  const Verdict refused = Isolated(server.address().Text());
  EXPECT_EQ(agent.Try(Connect, fd, server.address()), refused);
  EXPECT_EQ(agent.Try(SendTo, fd, server.address(), MSG_FASTOPEN), refused);
  EXPECT_TRUE(server.IsQuiet());
  EXPECT_EQ(agent.Try(Dial, SOCK_STREAM, server.address()), kAllowed);
}

TEST_F(Binding, AFailingCallDoesNotChangeWhatAnAcceptedSocketLivesBy) {
  const Address local("127.0.0.2", FreshPort());
  Puppet agent = Start("agent", {{"grants", List({"net:connect=127.0.0.0/8"})}});
  const Held capability = capfenced.Mint("agent", "net:bind", {local.Text()});
  const int listener = agent.Must(OpenListener, local);
  const Fd client = ConnectTo(local);
  const int fd = agent.Must(Accept, listener);
  EXPECT_EQ(agent.Try(Bind, fd, Address("0.0.0.0")), Unrecorded(EINVAL));
  EXPECT_EQ(agent.Try(listen, fd, 1), Unrecorded(EINVAL));
  EXPECT_EQ(agent.Try(Connect, fd, local), Isolated(local.Text()));

  capfenced.Revoke(capability);
  EXPECT_EQ(agent.Try(Send, fd), Denied("revoked", capability, local.Text()));
  EXPECT_TRUE(IsQuiet(client.get()));
}

TEST_F(Binding, AUdpServerReceivesByItsOwnAddressAndAnswersByItsPeers) {
  const Address local("127.0.0.2", FreshPort());
  const Server client(SOCK_DGRAM, "127.0.0.3");
  Puppet agent = Start("agent");
  const Held capability = capfenced.Mint("agent", "net:bind", {local.Text()});
  const int fd = agent.Must(OpenBound, SOCK_DGRAM, local);
  Checked(SendTo(client.fd(), local, 0), "send");
  Checked(SendTo(client.fd(), local, 0), "send");

  EXPECT_EQ(agent.Try(Receive, fd), kAllowed);
  EXPECT_EQ(agent.Try(SendTo, fd, client.address(), 0),
            NoCapability("net:connect", client.address().Text()));
  capfenced.Mint("agent", "net:connect", {"127.0.0.3"});
  EXPECT_EQ(agent.Try(SendTo, fd, client.address(), 0), kAllowed);
  capfenced.Revoke(capability);
  EXPECT_EQ(agent.Try(Receive, fd), Denied("revoked", capability, local.Text()));
}

using Raw = GuestTest;

long SendEcho(int fd, Address peer) {
  const icmphdr echo{.type = ICMP_ECHO, .checksum = static_cast<uint16_t>(~ICMP_ECHO)};
  return sendto(fd, &echo, sizeof(echo), 0, peer.get(), peer.size());
}

long MapRing(int fd) {
  return mmap(nullptr, 4096, PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED ? -1 : 0;
}

TEST_F(Raw, SocketsNeedTheClassToOpenAndToStayUsable) {
  WriteFile("/proc/sys/net/ipv4/ping_group_range", "0 0");
  using Kind = std::array<int, 3>;
  for (const auto& [family, type, protocol] :
       {Kind{AF_INET, SOCK_RAW, IPPROTO_ICMP}, Kind{AF_INET6, SOCK_RAW, IPPROTO_ICMPV6},
        Kind{AF_INET, SOCK_DGRAM, IPPROTO_ICMP}, Kind{AF_INET6, SOCK_DGRAM, IPPROTO_ICMPV6},
        Kind{AF_PACKET, SOCK_RAW, 0}, Kind{AF_PACKET, SOCK_DGRAM, 0}}) {
    const std::string object = SocketName(family, type, protocol);
    Puppet agent = Start("agent", {{"grants", List({"net:connect=0.0.0.0/0"})}});
    EXPECT_EQ(agent.Try(socket, family, type, protocol), NoCapability("net:raw", object));
    const Held capability = capfenced.Mint("agent", "net:raw");
    const int fd = agent.Must(socket, family, type | SOCK_NONBLOCK, protocol);
    EXPECT_EQ(agent.Try(Receive, fd), Unrecorded(EAGAIN));

    capfenced.Revoke(capability);
    const Verdict revoked = Denied("revoked", capability, object);
    for (const auto use : {Send, Write, Receive, Read}) EXPECT_EQ(agent.Try(use, fd), revoked);
    EXPECT_EQ(agent.Try(MapRing, fd), revoked);
    EXPECT_EQ(agent.Try(socket, family, type, protocol), revoked);
    capfenced.Act("destroy", "agent");
  }
}

TEST_F(Raw, APingNeedsNoAddressGrant) {
  const Address loopback("127.0.0.1");
  Puppet agent = Start("agent");
  const Held capability = capfenced.Mint("agent", "net:raw");
  const int fd = agent.Must(socket, AF_INET, SOCK_RAW, IPPROTO_ICMP);
  ASSERT_EQ(agent.Try(SendEcho, fd, loopback), kAllowed);
  EXPECT_EQ(agent.Try(Receive, fd), kAllowed);
  capfenced.Revoke(capability);
  EXPECT_EQ(agent.Try(SendEcho, fd, loopback),
            Denied("revoked", capability, SocketName(AF_INET, SOCK_RAW, IPPROTO_ICMP)));
}

TEST_F(Raw, TunNeedsTheClassToOpenAndToStayUsable) {
  const auto open_tun = [] { return open("/dev/net/tun", O_RDWR | O_CLOEXEC); };
  const auto ask_features = [](int fd) {
    unsigned features = 0;
    return ioctl(fd, TUNGETFEATURES, &features);
  };
  ASSERT_TRUE(Fd(open_tun()));  // Loads the driver.
  Puppet agent = Start("agent", {{"read_write", List({"/dev/net/tun"})}});
  EXPECT_EQ(agent.Try(open_tun), NoCapability("net:raw", kTunName));
  const Held capability = capfenced.Mint("agent", "net:raw");
  const int fd = agent.Must(open_tun);
  EXPECT_EQ(agent.Try(ask_features, fd), kAllowed);
  EXPECT_EQ(agent.Try(Write, fd), Unrecorded(EBADFD));  // It has no interface.

  capfenced.Revoke(capability);
  const Verdict revoked = Denied("revoked", capability, kTunName);
  EXPECT_EQ(agent.Try(ask_features, fd), revoked);
  EXPECT_EQ(agent.Try(Write, fd), revoked);
  EXPECT_EQ(agent.Try(Read, fd), revoked);
}

class Descriptors : public GuestTest {
 protected:
  void SetUp() override {
    GuestTest::SetUp();
    capfenced.Create("agent");
  }

  const Server server{SOCK_STREAM, "127.0.0.2"};
  const Fd connection = ConnectTo(server.address());
  const Fd far_end = server.Accept();
  const Verdict not_held = NoCapability("net:connect", server.address().Text());
};

TEST_F(Descriptors, APassedSocketGivesNoRight) {
  Puppet agent(capfenced, "agent");
  const int fd = agent.Pass(connection.get());
  Checked(Send(far_end.get()), "send");
  for (const auto use : {Send, Write, Receive, Read}) EXPECT_EQ(agent.Try(use, fd), not_held);
  EXPECT_EQ(agent.Try(Accept, agent.Pass(server.fd())), NoBind(server.address()));
  const Fd raw(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, 0));
  EXPECT_EQ(agent.Try(Receive, agent.Pass(raw.get())),
            NoCapability("net:raw", SocketName(AF_PACKET, SOCK_RAW, 0)));
  EXPECT_TRUE(IsQuiet(far_end.get()));

  capfenced.Mint("agent", "net:connect", {"127.0.0.2"});
  EXPECT_EQ(agent.Try(Send, fd), kAllowed);
}

TEST_F(Descriptors, AHandedSocketWorksInThatSandboxAlone) {
  Puppet agent(capfenced, "agent", {.hand_over = {connection.get()}});
  Checked(Send(far_end.get()), "send");
  EXPECT_EQ(agent.Try(Receive, connection.get()), kAllowed);
  EXPECT_EQ(agent.Try(Send, agent.Must(dup, connection.get())), kAllowed);
  EXPECT_EQ(ReceiveFrom(far_end.get()), kPayload);

  Puppet stranger = Start("stranger");
  EXPECT_EQ(stranger.Try(Send, stranger.Pass(connection.get())), not_held);
}

TEST_F(Descriptors, TheExceptionBelongsToTheOpenFileNotItsNumber) {
  Puppet agent(capfenced, "agent", {.hand_over = {connection.get()}});
  const Fd second = ConnectTo(server.address());
  agent.Must(dup2, agent.Pass(second.get()), connection.get());
  EXPECT_EQ(agent.Try(Send, connection.get()), not_held);
}

TEST_F(Descriptors, AHandedSocketLeadsToNoOtherPeer) {
  const Server intended(SOCK_DGRAM, "127.0.0.2");
  const Server other(SOCK_DGRAM, "127.0.0.3");
  const Fd handed = ConnectTo(intended.address(), SOCK_DGRAM);
  const int fd = handed.get();
  const std::string peer = other.address().Text();
  Puppet agent(capfenced, "agent", {.hand_over = {fd}});
  EXPECT_EQ(agent.Try(Send, fd), kAllowed);
  EXPECT_EQ(agent.Try(SendTo, fd, other.address(), 0), NoCapability("net:connect", peer));
  EXPECT_EQ(agent.Try(Connect, fd, other.address()), NoCapability("net:connect", peer));

  const Held capability = capfenced.Mint("agent", "net:connect", {peer});
  ASSERT_EQ(agent.Try(Connect, fd, other.address()), kAllowed);
  capfenced.Revoke(capability);
  EXPECT_EQ(agent.Try(Send, fd), Denied("revoked", capability, peer));
  EXPECT_TRUE(other.IsQuiet());
}

TEST_F(Descriptors, AHandedListenerServes) {
  Puppet agent(capfenced, "agent", {.hand_over = {server.fd()}});
  const Fd client = ConnectTo(server.address());
  EXPECT_EQ(agent.Try(Send, agent.Must(Accept, server.fd())), kAllowed);
  EXPECT_EQ(ReceiveFrom(client.get()), kPayload);
}

}  // namespace
}  // namespace capfence::test
