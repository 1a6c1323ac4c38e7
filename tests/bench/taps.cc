// `scripts/bench taps`: a host forwards one TCP connection between a guest's tap and an uplink,
// which is a tap too. A write to either has passed all filters by the time that it returns.
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "tests/bench/benchmarks.h"
#include "tests/bench/peers/probes.h"

namespace capfence::test {
namespace {

using namespace std::string_literals;

constexpr const char* kNetwork = R"(link set guest address 02:00:00:00:00:01 up
link set uplink address 02:00:00:00:00:01 up
address add 10.7.0.1/24 dev guest
address add 11.0.1.1/24 dev uplink
address add fd07::1/64 dev guest nodad
address add 2001:db8::1/64 dev uplink nodad
neighbour add 10.7.0.2 lladdr 02:00:00:00:00:02 dev guest
neighbour add fd07::2 lladdr 02:00:00:00:00:02 dev guest
neighbour add 11.0.1.2 lladdr 02:00:00:00:00:02 dev uplink
neighbour add 2001:db8::2 lladdr 02:00:00:00:00:02 dev uplink
)";

constexpr const char* kRules = R"(table inet guests {
  chain forward {
    type filter hook forward priority filter; policy drop;
    ct state established accept
    iifname "guest" ip daddr 11.0.1.0/24 accept
    iifname "guest" ip6 daddr 2001:db8::/64 accept
  }
})";

void Run(const Strings& command, const std::string& input) {
  const Finished finished = Process(command, {.input = input}).Wait();
  if (finished.status != 0) throw std::runtime_error(finished.err);
}

Fd OpenTap(const std::string& name) {
  Fd tap(Checked(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC), "open /dev/net/tun"));
  ifreq request{.ifr_ifru = {.ifru_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR}};
  name.copy(request.ifr_name, sizeof(request.ifr_name) - 1);
  Checked(ioctl(tap.get(), TUNSETIFF, &request), "attach to " + name);
  Checked(ioctl(tap.get(), TUNSETPERSIST, 1), "keep " + name);
  Checked(ioctl(tap.get(), TUNSETOFFLOAD, TUN_F_CSUM), "offload checksums");
  return tap;
}

std::string Big(size_t number) {
  return {static_cast<char>(number >> 8), static_cast<char>(number)};
}

struct Connection {
  bool ipv6;
  uint16_t port;

  std::string Ip(bool from_guest, size_t payload) const {
    const auto bytes = [&](bool of_guest) {
      std::string address(ipv6 ? 16 : 4, '\0');
      const char* ipv4 = of_guest ? "10.7.0.2" : "11.0.1.2";
      inet_pton(ipv6 ? AF_INET6 : AF_INET,
                !ipv6      ? ipv4
                : of_guest ? "fd07::2"
                           : "2001:db8::2",
                address.data());
      return address;
    };
    const std::string ends = bytes(from_guest) + bytes(!from_guest);
    if (ipv6) return "\x86\xdd\x60\0\0\0"s + Big(payload) + "\6\x40" + ends;
    std::string header = "\x45\0"s + Big(20 + payload) + "\0\0\x40\0\x40\6\0\0"s + ends;
    size_t sum = 0;
    for (size_t i = 0; i < header.size(); ++i)
      sum += size_t{static_cast<uint8_t>(header[i])} << (i % 2 == 0 ? 8 : 0);
    return "\x08\0"s + header.replace(10, 2, Big(~(sum % 0xffff)));
  }

  // With its checksum left to the device, as virtio-net sends it.
  std::string Segment(bool from_guest, uint8_t flags, size_t data = 0) const {
    const std::string offload = "\1\0\0\0\0\0"s + (ipv6 ? '\x36' : '\x22') + "\0\x10\0"s;
    const std::string ports = from_guest ? Big(port) + Big(443) : Big(443) + Big(port);
    const std::string numbers =
        "\0\0"s + Big((flags & TH_SYN) != 0 ? 0 : 1) + "\0\0"s + Big((flags & TH_ACK) != 0 ? 1 : 0);
    return offload + "\2\0\0\0\0\1\2\0\0\0\0\2"s + Ip(from_guest, 20 + data) + ports + numbers +
           '\x50' + static_cast<char>(flags) + "\xff\xff\0\0\0\0"s + std::string(data, 'd');
  }
};

class Router {
 public:
  // The instructions of the write. The frame must come out on the other side.
  double Forward(bool from_guest, const std::string& frame) {
    const BootTime start = BootNow();
    const ssize_t written =
        write((from_guest ? guest_ : uplink_).get(), frame.data(), frame.size());
    const BootTime took = BootNow() - start;
    Checked(written, "send a frame");
    std::array<char, 2048> seen{};
    while (Checked(read((from_guest ? uplink_ : guest_).get(), seen.data(), seen.size()),
                   "find the frame forwarded") != written) {
    }
    return static_cast<double>(took);
  }

  void Measure(std::string_view system, uint16_t port) {
    for (const bool ipv6 : {false, true}) {
      const Connection connection{ipv6, port};
      Forward(true, connection.Segment(true, TH_SYN));
      Forward(false, connection.Segment(false, TH_SYN | TH_ACK));
      for (const bool from_guest : {true, false}) {
        const std::string frame = connection.Segment(from_guest, TH_ACK, 100);
        std::vector<double> samples(201);
        for (double& sample : samples) sample = Forward(from_guest, frame);
        std::ranges::sort(samples);
        PrintFigure(fmt::format("IPv{}_{}", ipv6 ? 6 : 4, from_guest ? "from" : "to"), system,
                    samples[samples.size() / 2]);
      }
    }
  }

 private:
  Fd guest_ = OpenTap("guest"), uplink_ = OpenTap("uplink");
};

}  // namespace

void CompareTapFilters() {
  const Daemon daemon;  // For all three, so that only the filters differ.
  for (const char* setting : {"ipv4/ip_forward", "ipv6/conf/all/forwarding"})
    WriteFile("/proc/sys/net/"s + setting, "1");
  {
    Router router;
    Run({"ip", "-batch", "-"}, kNetwork);
    AwaitBootTime(15 * kSecond);  // Work that is left from the boot ends.
    router.Measure("nothing", 4001);
    Run({"nft", "-f", "-"}, kRules);
    router.Measure("nftables", 4002);
    Run({"nft", "flush", "ruleset"}, "");
  }
  daemon.Create("vm",
                {{"grants", List({"net:connect=11.0.1.0/24", "net:connect=[2001:db8::]/64"})}});
  daemon.Post(RouteOf("vm") + "/tap", {{"device", "guest"}}).Ok();
  Router router;
  AwaitBootTime(BootNow() + 2 * kSecond);  // The kernel takes a while to notice a carrier.
  router.Measure("capfence", 4003);
  daemon.DestroyAll();
}

}  // namespace capfence::test
