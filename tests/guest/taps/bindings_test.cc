// Who may use a tap, and that its binding holds whatever happens to the device or the daemon.
#include <fcntl.h>
#include <gmock/gmock-more-matchers.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "tests/guest/broker/name_server.h"
#include "tests/guest/taps/vm.h"

namespace capfence::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using namespace std::string_literals;

long WriteFrame(int tap) {
  const std::string frame = std::string(10 + 12, 0) + "\x08\6"s + std::string(28, 0);
  return write(tap, frame.data(), frame.size());
}

long AttachAndClose(const std::string& name) {
  return Fd(static_cast<int>(AttachToTap(name))) ? 0 : -1;
}

// `ip` sends the index instead.
int MoveByName() {
  const struct {
    nlmsghdr header{sizeof(*this), RTM_SETLINK, NLM_F_REQUEST};
    ifinfomsg link{};
    nlattr to{8, IFLA_NET_NS_PID};
    uint32_t pid = 1;
    nlattr of{8, IFLA_IFNAME};
    std::array<char, 4> name{"vm0"};
  } request;
  const Fd netlink(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
  return send(netlink.get(), &request, sizeof(request), 0) < 0 ? errno : 0;
}

std::string Filters() { return OutputOf({"tc", "filter", "show", "dev", "vm0", "ingress"}); }

using TapBindings = TapTest;

TEST_F(TapBindings, ATapIsItsSandboxsAloneAndNeedsNoNetRaw) {
  Ip("tuntap add vm1 mode tap user 0");
  Puppet vmm(capfenced, "vm");
  EXPECT_EQ(vmm.Try(AttachAndClose, "vm0"s), NoCapability("net:raw", kTunName));
  EXPECT_EQ(capfenced.Cli({"sandbox", "tap", "vm", "--device", "vm0"}).status, 0);
  EXPECT_EQ(capfenced.Cli({"check", "vm", "fs:write", "/dev/net/tun"}).status, 0);
  EXPECT_EQ(vmm.Try(AttachAndClose, "vm0"s), kAllowed);
  EXPECT_EQ(vmm.Try(AttachAndClose, "vm1"s), NoCapability("net:raw", kTunName));

  const Fd outside(Checked(AttachToTap("vm0"), "attach from outside"));
  capfenced.Create("other", VmOptions());
  capfenced.Mint("other", "net:raw");
  Puppet other(capfenced, "other", {.hand_over = {outside.get()}});
  EXPECT_EQ(other.Try(AttachAndClose, "vm1"s), kAllowed);
  EXPECT_EQ(other.Try(AttachAndClose, "vm0"s), Isolated("tap vm0"));
  EXPECT_EQ(other.Try(WriteFrame, outside.get()), Isolated("tap vm0"));
  EXPECT_THROW(other.Pass(outside.get()), std::runtime_error);
  EXPECT_EQ(TryBind(capfenced, "other").Code(), "name_taken");

  // Its MAC is the host's.
  const int passed = vmm.Pass(outside.get());
  const auto set_mac = [](int tap) {
    ifreq request{.ifr_ifru = {.ifru_hwaddr = {1, {2, 0, 0, 0, 7, 9}}}};
    return ioctl(tap, SIOCSIFHWADDR, &request);
  };
  EXPECT_EQ(vmm.Try(set_mac, passed), NoCapability("net:raw", kTunName));
}

TEST_F(TapBindings, NoVmmHasOneOpenUnseenOrGivesVhostNetAnothers) {
  OutputOf({"modprobe", "vhost_net"});
  TryBind(capfenced, "vm").Ok();
  Puppet vmm(capfenced, "vm");
  const auto attach_with_no_carrier = [] {
    ifreq request{.ifr_ifrn = {"vm0"}, .ifr_ifru = {.ifru_flags = IFF_TAP | 0x40}};
    return ioctl(Fd(open("/dev/net/tun", O_RDWR)).get(), TUNSETIFF, &request);
  };
  EXPECT_EQ(vmm.Try(attach_with_no_carrier), Isolated(kTunName));

  const auto set_backend = [] {
    constexpr unsigned long kSetOwner = 0xaf01, kSetBackend = 0x4008af30;
    const Fd vhost(open("/dev/vhost-net", O_RDWR));
    const std::array<int, 2> none = {0, -1};
    return ioctl(vhost.get(), kSetOwner) == 0 ? ioctl(vhost.get(), kSetBackend, &none) : -1;
  };
  EXPECT_EQ(vmm.Try(set_backend), Unrecorded(EFAULT));  // It has no rings.
  EXPECT_EQ(Start("other", VmOptions()).Try(set_backend), NoCapability("net:raw", kTunName));
}

TEST_F(TapBindings, CloudHypervisorsProfileReadsItsFlags) {
  const std::string flags = "/sys/class/net/vm0/tun_flags";
  const Finished read = capfenced.Cli(RunOf({"--profile", "cloud-hypervisor"}, {"cat", flags}));
  EXPECT_EQ(read.out + read.err, OutputOf({"cat", flags}));
}

TEST_F(TapBindings, ABadBindingIsRefusedAndLeavesNothing) {
  const auto refusal = [&](const Strings& flags) {
    return capfenced.Cli(Concat({"sandbox", "tap", "vm"}, flags)).err;
  };
  const std::string before = capfenced.State();
  EXPECT_THAT(refusal({"--device", "vm9"}), HasSubstr("there is no such device"));
  EXPECT_THAT(refusal({"--device", "lo"}), HasSubstr("is no tap"));
  EXPECT_THAT(refusal({"--device", "vm0", "--address", "10.7.0.1"}),
              HasSubstr("the host's address"));
  EXPECT_THAT(refusal({"--device", "vm0", "--netns", "absent"}), HasSubstr("no network namespace"));
  EXPECT_THAT(refusal({"--device", "vm0", "--none"}), HasSubstr("has no tap"));
  {
    const Fd in_use(Checked(AttachToTap("vm0"), "attach"));
    EXPECT_THAT(refusal({"--device", "vm0"}), HasSubstr("bind it before its VMM starts"));
  }
  OutputOf({"tc", "qdisc", "add", "dev", "vm0", "ingress"});
  EXPECT_THAT(refusal({"--device", "vm0"}), HasSubstr("use `clsact` instead"));
  OutputOf({"tc", "qdisc", "del", "dev", "vm0", "ingress"});
  Ip("link add br7 type bridge\nlink set vm0 master br7");
  EXPECT_THAT(refusal({"--device", "vm0", "--address", "10.7.0.2"}),
              HasSubstr("--address and --mac"));
  EXPECT_EQ(capfenced.State(), before);
  EXPECT_EQ(Filters(), "");
}

TEST_F(TapBindings, ItsFiltersStayOnUntilNoVmmHasIt) {
  TryBind(capfenced, "vm").Ok();
  const Server site(SOCK_DGRAM, kNear);
  capfenced.Mint("vm", "net:connect", {kNear});
  Fd outside(Checked(AttachToTap("vm0"), "attach from outside"));
  for (const Strings& command :
       std::vector<Strings>{{"tc", "qdisc", "del", "dev", "vm0", "clsact"},
                            {"tc", "qdisc", "del", "dev", "vm0", "ingress"},
                            {"tc", "qdisc", "replace", "dev", "vm0", "ingress"},
                            {"tc", "filter", "del", "dev", "vm0", "ingress"},
                            {"tc", "filter", "del", "dev", "vm0", "egress", "prio", "1"},
                            {"tc", "chain", "del", "dev", "vm0", "ingress", "chain", "0"},
                            {"ip", "link", "set", "vm0", "netns", "1"}}) {
    EXPECT_THAT(Process(command).Wait().err, HasSubstr("Operation not permitted")) << command[2];
  }
  EXPECT_EQ(MoveByName(), EPERM);
  OutputOf({"tc", "qdisc", "replace", "dev", "vm0", "root", "pfifo"});
  Ip("link set vm0 mtu 1400");

  Puppet vmm(capfenced, "vm", {.hand_over = {outside.get()}});
  EXPECT_EQ(capfenced.Cli({"sandbox", "tap", "vm", "--none"}).status, 0);
  EXPECT_THAT(capfenced.Show("vm").Objects("taps"), IsEmpty());
  EXPECT_EQ(vmm.Try(WriteFrame, outside.get()), Isolated("tap vm0"));
  EXPECT_THAT(Filters(), HasSubstr("cf_from_guest"));
  vmm.Must(close, outside.get());
  outside.Reset();
  Await("the filters to go", [] { return Filters().empty(); });
  Await("the way to the broker to go",
        [] { return OutputOf({"ip", "link"}).find("capfence-") == std::string::npos; });
}

TEST_F(TapBindings, TheGuestsAddressesAreThoseThatTheHostRoutesToIt) {
  TryBind(capfenced, "vm").Ok();
  const Vm vm(capfenced, "vm", "vm0");
  const Server site(SOCK_DGRAM, kNear);
  capfenced.Mint("vm", "net:connect", {kNear});
  const Fd client = vm.Inside([] {
    Ip("address add 10.8.0.2 dev eth0");
    return Fd(Checked(OpenBound(SOCK_DGRAM, Address("10.8.0.2")), "bind"));
  });
  const auto is_denied = [&] {
    const uint64_t before = capfenced.Show("vm").Number("denials");
    Checked(SendTo(client.get(), site.address(), 0), "send");
    Await("a verdict",
          [&] { return !site.IsQuiet() || capfenced.Show("vm").Number("denials") > before; });
    return site.IsQuiet() || site.Receive().empty();
  };
  EXPECT_TRUE(is_denied());
  EXPECT_THAT(PacketDenials(), ElementsAre("EPERM isolation isolation packet from 10.8.0.2 -"));
  Ip("route add 10.8.0.0/24 via 10.7.0.2");
  Await("the route to count", [&] { return !is_denied(); });
  Ip("route del 10.8.0.0/24");
  Await("its flow to end", is_denied);
}

TEST_F(TapBindings, DhcpWithTheHostNeedsNoCapability) {
  TryBind(capfenced, "vm").Ok();
  const Vm vm(capfenced, "vm", "vm0");
  const std::string settings = MakeTemporaryDirectory() + "/udhcpd.conf";
  WriteFile(settings, "interface vm0\nstart 10.7.0.50\nend 10.7.0.50\nlease_file /dev/null\n");
  const Process server({"busybox", "udhcpd", "-f", "-a", "1", settings});
  const Finished client = vm.Inside([] {
    return Process({"busybox", "udhcpc", "-i", "eth0", "-fqn", "-t", "60", "-T", "1", "-s",
                    "/bin/true"})
        .Wait();
  });
  EXPECT_THAT(client.err, HasSubstr("lease of 10.7.0.50 obtained"));
  EXPECT_THAT(PacketDenials(), IsEmpty());
}

// The tap is in a namespace of its own, as under Firecracker's jailer.
TEST_F(TapBindings, OneInAnotherNamespaceIsJudgedAndHasNames) {
  NameServer name_server;
  Ip("netns add jail");
  const Fd jail(open("/run/netns/jail", O_RDONLY | O_CLOEXEC));
  std::async(std::launch::async, [&] {
    Checked(setns(jail.get(), CLONE_NEWNET), "enter the namespace");
    MakeTap();
    EXPECT_EQ(capfenced.Cli({"sandbox", "tap", "vm", "--device", "vm0", "--netns", "jail"}).status,
              0);
    const Vm vm(capfenced, "vm", "vm0");
    const Server site(SOCK_STREAM, "10.7.0.1");
    EXPECT_EQ(vm.ConnectErrno(site.address()), ECONNREFUSED);
    capfenced.Mint("vm", "net:connect", {site.address().Text(), "dns.test"});
    EXPECT_EQ(vm.ConnectErrno(site.address()), 0);
    EXPECT_THAT(
        vm.Inside([] { return OutputOf({"busybox", "nslookup", "-type=a", "dns.test", kFar}); }),
        HasSubstr("Address: 198.18."));
  }).get();
  EXPECT_EQ(Filters(), "");
  Ip("netns del jail");
}

using TapRestart = TapTest;

TEST_F(TapRestart, ABindingHoldsWhileTheDaemonIsDownAndIfTheDeviceIsMadeAgain) {
  const Server allowed(SOCK_STREAM, kNear), other(SOCK_STREAM, kFar);
  const Server site(SOCK_STREAM, kPublicAddress);
  TryBind(capfenced, "vm").Ok();
  capfenced.Mint("vm", "net:raw");
  capfenced.Mint("vm", "net:connect", {kNear, "example.test"});
  std::optional<Vm> vm(std::in_place, capfenced, "vm", "vm0");
  const Fd by_name = vm->Connect(site.address());
  Say(by_name, "before");
  const Fd its_server = site.Accept();
  EXPECT_EQ(ReceiveFrom(its_server.get()), "before");

  capfenced.Stop(SIGKILL);
  EXPECT_EQ(vm->ConnectErrno(allowed.address()), 0);
  EXPECT_EQ(vm->ConnectErrno(other.address()), ECONNREFUSED);
  capfenced.Start();
  EXPECT_THAT(PacketDenials(),
              ElementsAre("EPERM no_capability net:connect " + other.address().Text() + " -"));
  Say(by_name, "after");
  EXPECT_EQ(ReceiveFrom(its_server.get()), "after");
  Say(vm->Connect(site.address()), "new");
  EXPECT_EQ(site.Receive(), "new");

  // Not even a device with the same index passes for the one that had the filters.
  const unsigned index = if_nametoindex("vm0");
  vm.reset();
  Puppet vmm(capfenced, "vm");
  capfenced.Stop();
  Ip("link del vm0");
  const Fd made(open("/dev/net/tun", O_RDWR | O_CLOEXEC));
  ifreq request{.ifr_ifrn = {"vm0"}, .ifr_ifru = {.ifru_flags = IFF_TAP | IFF_NO_PI}};
  Checked(ioctl(made.get(), TUNSETIFINDEX, &index), "choose the index");
  Checked(ioctl(made.get(), TUNSETIFF, &request), "make the tap again");
  Checked(ioctl(made.get(), TUNSETOWNER, 0), "give it an owner");
  EXPECT_EQ(vmm.Call(AttachAndClose, "vm0"s), -EPERM);
  capfenced.Start();
  EXPECT_THAT(Denials(), ElementsAre("EPERM isolation tap vm0 -"));

  Ip("link del vm0");
  MakeTap();
  vm.emplace(capfenced, "vm", "vm0");
  EXPECT_EQ(vm->ConnectErrno(allowed.address()), 0);
  EXPECT_EQ(vm->ConnectErrno(other.address()), ECONNREFUSED);
}

}  // namespace
}  // namespace capfence::test
