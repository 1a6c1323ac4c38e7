// Frames that a guest's stack would not send. A packet socket on the bridge shows what got past.
#include <arpa/inet.h>
#include <gmock/gmock-more-matchers.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>

#include "tests/guest/taps/vm.h"

namespace capfence::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using namespace std::string_literals;

const std::string kGuest = "10.7.0.2", kGuest6 = "fd07::2";
const std::string kGuestMac = "\2\0\0\0\7\2"s, kBridgeMac = "\2\0\0\0\7\1"s;
const std::string kMarker = "MARK";
constexpr uint16_t kPort = 9;

std::string Big(uint32_t number, size_t bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> 8 * bytes);
  return text;
}

std::string Bytes(const std::string& ip) {
  std::string bytes(ip.find(':') != std::string::npos ? 16 : 4, '\0');
  inet_pton(bytes.size() == 4 ? AF_INET : AF_INET6, ip.c_str(), bytes.data());
  return bytes;
}

std::string Frame(uint16_t type, const std::string& payload, const std::string& from = kGuestMac) {
  return kBridgeMac + from + Big(type, 2) + payload + kMarker;
}

std::string Udp(uint16_t to = kPort, uint16_t from = 4000) {
  return Big(from, 2) + Big(to, 2) + Big(8, 2) + Big(0, 2);
}

std::string Syn() {
  return Big(4000, 2) + Big(kPort, 2) + std::string(8, 0) + "\x50\2\1\0\0\0\0\0"s;
}

struct V4 {
  std::string payload = Udp();
  uint8_t protocol = IPPROTO_UDP;
  std::string from = kGuest, to = kNear, options;
  uint16_t id = 0, fragment = 0;
};
std::string Packet(const V4& ip) {
  const auto header = static_cast<uint32_t>(20 + ip.options.size());
  return Big(0x40 + header / 4, 1) + '\0' + Big(header + ip.payload.size(), 2) + Big(ip.id, 2) +
         Big(ip.fragment, 2) + '\x40' + Big(ip.protocol, 1) + Big(0, 2) + Bytes(ip.from) +
         Bytes(ip.to) + ip.options + ip.payload;
}
std::string Ipv4(const V4& ip) { return Frame(ETH_P_IP, Packet(ip)); }

struct V6 {
  std::string payload = Udp();
  uint8_t protocol = IPPROTO_UDP;
  std::string from = kGuest6, to = kNear6;
};
std::string Ipv6(const V6& ip) {
  return Frame(ETH_P_IPV6, "\x60\0\0\0"s + Big(ip.payload.size(), 2) + Big(ip.protocol, 1) +
                               '\xff' + Bytes(ip.from) + Bytes(ip.to) + ip.payload);
}

std::string Extension(uint8_t next, uint16_t fragment = 0, uint32_t id = 0) {
  return Big(next, 1) + '\0' + Big(fragment, 2) + Big(id, 4);
}

std::string Discovery(uint8_t type, const std::string& target, const std::string& to = "fd07::1") {
  return Ipv6({Big(type, 1) + std::string(7, 0) + Bytes(target), IPPROTO_ICMPV6, kGuest6, to});
}

std::string Arp(const std::string& sender, const std::string& mac = kGuestMac) {
  return Frame(ETH_P_ARP,
               "\0\1\x08\0\6\4\0\1"s + mac + Bytes(sender) + std::string(6, 0) + Bytes("10.7.0.1"));
}

class TapFrames : public TapTest {
 protected:
  void SetUp() override {
    TapTest::SetUp();
    Ip(fmt::format(R"(address flush dev vm0
link add br7 address {} up type bridge
link set vm0 master br7
address add 10.7.0.1/24 dev br7
address add fd07::1/64 dev br7 nodad)",
                   kHostMac));
    TryBind(
        capfenced, "vm",
        {{"device", "vm0"}, {"addresses", List({kGuest, kGuest6})}, {"mac", "02:00:00:00:07:02"}})
        .Ok();
    capfenced.Mint("vm", "net:connect", {kNear + ":9", "[" + kNear6 + "]:9"});
    capfenced.Mint("vm", "net:raw");
    vmm.emplace(capfenced, "vm");
    tap = vmm->Must(AttachToTap, "vm0"s);
    const sockaddr_ll bridge{AF_PACKET, htons(ETH_P_ALL), static_cast<int>(if_nametoindex("br7"))};
    Checked(bind(watcher.get(), reinterpret_cast<const sockaddr*>(&bridge), sizeof(bridge)),
            "watch");
    Await("the bridge to forward", [&] { return Outcome(Ipv4({})) == "passes"; });
  }
  void TearDown() override {
    vmm.reset();
    TapTest::TearDown();
  }

  // "passes", "dropped", or the object of its denial. The write has delivered it when it returns.
  std::string Outcome(const std::string& frame, const std::string& offload = std::string(10, 0)) {
    vmm->Must(
        [](int fd, const std::string& bytes) { return write(fd, bytes.data(), bytes.size()); }, tap,
        offload + frame);
    std::string outcome = "dropped";
    while (!IsQuiet(watcher.get())) {
      const std::string seen = ReceiveFrom(watcher.get());
      if (seen.ends_with(kMarker) && seen.substr(6, 6) != kBridgeMac) outcome = "passes";
    }
    for (const Json& record : capfenced.TakeRecords("denied"))
      outcome = (outcome == "passes" ? "passes, but " : "") + record.Text("object");
    return outcome;
  }

  Fd watcher{socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0)};
  std::optional<Puppet> vmm;
  int tap = -1;
};

TEST_F(TapFrames, NoDisguiseGetsOnePastTheFilter) {
  constexpr uint16_t kMore = 0x2000;
  const std::string tail(8, 't');
  const std::vector<std::tuple<const char*, std::string, std::string>> cases = {
      {"plain", Ipv4({}), "passes"},
      {"plain IPv6", Ipv6({}), "passes"},
      {"plain TCP", Ipv4({Syn(), IPPROTO_TCP}), "passes"},
      {"another peer", Ipv4({.to = kFar}), kFar + ":9"},
      {"another port", Ipv6({Udp(10)}), "[" + kNear6 + "]:10"},
      {"a source route", Ipv4({.options = "\x83\7\4"s + Bytes(kFar) + '\0'}),
       "packet with IP options"},
      {"a tunnel", Ipv4({Packet({.to = kFar}), IPPROTO_IPIP}), "packet of IP protocol 4"},
      {"a routing header", Ipv6({Extension(IPPROTO_UDP) + Udp(), 43}), "packet of IP protocol 43"},
      {"hop-by-hop", Ipv6({Extension(IPPROTO_UDP) + Udp(), 0}), "packet of IP protocol 0"},
      {"options behind a fragment header",
       Ipv6({Extension(60, 1) + Extension(IPPROTO_UDP) + Udp(), 44}), "packet of IP protocol 60"},
      {"a mapped peer", Ipv6({.to = "::ffff:" + kNear}), "malformed packet"},
      {"a tag", Frame(ETH_P_8021Q, "\0\5\x08\0"s + Packet({})), "frame with a VLAN tag"},
      {"a tag of VLAN 0", Frame(ETH_P_8021Q, "\0\0\x08\0"s + Packet({})), "frame with a VLAN tag"},
      {"two tags", Frame(ETH_P_8021AD, "\0\5\x81\0\0\5\x08\0"s + Packet({})),
       "frame with a VLAN tag"},
      {"MPLS", Frame(ETH_P_MPLS_UC, "\0\0\1\x40"s + Packet({})), "frame of EtherType 0x8847"},
      {"ports beyond its length", Frame(ETH_P_IP, Packet({""}) + Udp()), "malformed packet"},
      {"a neighbour's address", Ipv4({.from = "10.7.0.3"}), "packet from 10.7.0.3"},
      {"the host's address", Ipv6({.from = "fd07::1"}), "packet from [fd07::1]"},
      {"no address", Ipv4({.from = "0.0.0.0"}), "packet from 0.0.0.0"},
      {"a neighbour's MAC, in a known flow", Frame(ETH_P_IP, Packet({}), "\2\0\0\0\7\3"s),
       "packet from 02:00:00:00:07:03"},
      {"a fragment with no first", Ipv4({.payload = tail, .id = 1, .fragment = 1}),
       "stray fragment"},
      {"a first fragment", Ipv4({.id = 1, .fragment = kMore}), "passes"},
      {"its second", Ipv4({.payload = tail, .id = 1, .fragment = 1}), "passes"},
      {"the same for another peer", Ipv4({.payload = tail, .to = kFar, .id = 1, .fragment = 1}),
       "stray fragment"},
      {"a denied first fragment", Ipv4({.payload = Udp(10), .id = 2, .fragment = kMore}),
       kNear + ":10"},
      {"the second of that", Ipv4({.payload = tail, .id = 2, .fragment = 1}), "stray fragment"},
      {"a first fragment with half its ports", Ipv4({.payload = "\x0f\xa0"s, .fragment = kMore}),
       "malformed packet"},
      {"fragmented TCP", Ipv4({.payload = Syn(), .protocol = IPPROTO_TCP, .fragment = kMore}),
       "stray fragment"},
      {"an IPv6 fragment with no first", Ipv6({Extension(IPPROTO_UDP, 8, 7) + tail, 44}),
       "stray fragment"},
      {"an error about no flow",
       Ipv4({"\3\3\0\0\0\0\0\0"s + Packet({.from = kFar, .to = kGuest}), IPPROTO_ICMP, kGuest,
             kFar}),
       "dropped"},
      {"an error about a flow, to another",
       Ipv4({"\3\3\0\0\0\0\0\0"s + Packet({Udp(4000, kPort), IPPROTO_UDP, kNear, kGuest}),
             IPPROTO_ICMP, kGuest, kFar}),
       "dropped"},
      {"a redirect", Ipv4({"\5\1\0\0\0\0\0\0"s, IPPROTO_ICMP}), "ICMP message of type 5"},
  };
  for (const auto& [what, frame, outcome] : cases) EXPECT_EQ(Outcome(frame), outcome) << what;

  // A virtio_net_hdr that has the checksum finished at this offset in the UDP header.
  const auto checksum_at = [](char offset) { return "\1\0\0\0\0\0\x22\0"s + offset + '\0'; };
  EXPECT_EQ(Outcome(Ipv4({}), checksum_at(6)), "passes");
  EXPECT_EQ(Outcome(Ipv4({}), checksum_at(2)), "malformed packet");
  // This one has the frame cut into fragments, the first of which would start with these ports.
  EXPECT_EQ(Outcome(Ipv4({.payload = Udp(10) + std::string(64, 't'), .id = 1, .fragment = 1}),
                    "\0\3\x2a\0\x10\0\0\0\0\0"s),
            "stray fragment");
}

TEST_F(TapFrames, AGuestMayFindItsNeighboursAndItsAddressButNotPassForAnother) {
  const std::vector<std::tuple<const char*, std::string, std::string>> cases = {
      {"ARP", Arp(kGuest), "passes"},
      {"an ARP probe", Arp("0.0.0.0"), "passes"},
      {"ARP as the host", Arp("10.7.0.1"), "packet from 10.7.0.1"},
      {"ARP for another MAC", Arp(kGuest, "\2\0\0\0\7\3"s), "malformed packet"},
      {"a solicitation", Discovery(135, "fd07::1"), "passes"},
      {"an advertisement", Discovery(136, kGuest6), "passes"},
      {"one for a neighbour", Discovery(136, "fd07::3"), "packet from [fd07::3]"},
      {"one that would be routed", Discovery(136, kGuest6, kFar6), "ICMP message of type 136"},
      {"a router's advertisement", Discovery(134, "::"), "ICMP message of type 134"},
      {"DHCP", Ipv4({Udp(67, 68), IPPROTO_UDP, "0.0.0.0", "255.255.255.255"}), "passes"},
      {"a renewal", Ipv4({Udp(67, 68), IPPROTO_UDP, kGuest, "10.7.0.1"}), "passes"},
      {"DHCP that would be routed", Ipv4({Udp(67, 68), IPPROTO_UDP, kGuest, kFar}), kFar + ":67"},
      {"a DHCP server's offer", Ipv4({Udp(68, 67), IPPROTO_UDP, kGuest, "255.255.255.255"}),
       "255.255.255.255:68"},
      {"DHCPv6", Ipv6({Udp(547, 546), IPPROTO_UDP, "fe80::ff:fe00:702", "ff02::1:2"}), "passes"},
  };
  for (const auto& [what, frame, outcome] : cases) EXPECT_EQ(Outcome(frame), outcome) << what;
  EXPECT_THAT(capfenced.Cli({"why", "vm"}).out, HasSubstr("with --address or --mac"));
}

TEST_F(TapFrames, TwoGuestsOnABridgeEachNeedTheirClass) {
  vmm.reset();
  Ip("tuntap add vm1 mode tap user 0\nlink set vm1 master br7 up");
  capfenced.Create("other", VmOptions());
  TryBind(capfenced, "other",
          {{"device", "vm1"},
           {"addresses", List({"10.7.0.3", "fd07::3"})},
           {"mac", "02:00:00:00:07:03"}})
      .Ok();
  const Vm one(capfenced, "vm", "vm0"), other(capfenced, "other", "vm1", 3, Offload::kOff);
  const Server service = other.Inside([] { return Server(SOCK_STREAM, "10.7.0.3"); });
  const std::string text = service.address().Text();
  EXPECT_EQ(one.ConnectErrno(service.address()), ECONNREFUSED);
  capfenced.Mint("vm", "net:connect", {text});
  EXPECT_EQ(one.ConnectErrno(service.address()), ECONNREFUSED);
  EXPECT_THAT(PacketDenials(), ElementsAre("EPERM no_capability net:connect " + text + " -",
                                           "EPERM no_capability net:bind " + text + " -"));
  capfenced.Mint("other", "net:bind", {text});
  Say(one.Connect(service.address()), "hello");
  EXPECT_EQ(service.Receive(), "hello");
  EXPECT_THAT(PacketDenials(), IsEmpty());
}

}  // namespace
}  // namespace capfence::test
