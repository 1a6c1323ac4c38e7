#include "tests/guest/taps/vm.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <thread>

namespace capfence::test {
namespace {

long SetOffload(int tap, Offload offload) {
  const unsigned all = TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6;
  return ioctl(tap, TUNSETOFFLOAD, offload == Offload::kOn ? all : 0);
}

long StartCopying(int from, int to) {
  std::thread([from, to] {
    std::vector<char> frame(size_t{1} << 17);
    for (ssize_t got = 0; (got = read(from, frame.data(), frame.size())) > 0 || errno == EINTR;) {
      if (got > 0) std::ignore = write(to, frame.data(), got);
    }
  }).detach();
  return 0;
}

}  // namespace

void Ip(const std::string& lines) {
  const Finished finished = Process({"ip", "-batch", "-"}, {.input = lines + "\n"}).Wait();
  if (finished.status != 0) throw std::runtime_error(finished.err);
}

void MakeTap() {
  Ip(fmt::format(R"(tuntap add vm0 mode tap user 0
link set vm0 address {} up
address add 10.7.0.1/24 dev vm0
address add fd07::1/64 dev vm0 nodad)",
                 kHostMac));
}

long AttachToTap(const std::string& name) {
  Fd tap(open("/dev/net/tun", O_RDWR | O_CLOEXEC));
  ifreq request{};
  name.copy(request.ifr_name, sizeof(request.ifr_name) - 1);
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
  if (tap && ioctl(tap.get(), TUNSETIFF, &request) == 0) return tap.Release();
  const int error = errno;
  tap.Reset();
  errno = error;
  return -1;
}

Vm::Vm(Daemon& daemon, const std::string& sandbox, const std::string& device, int number,
       Offload offload) {
  Fd card;
  std::async(std::launch::async, [&] {
    Checked(unshare(CLONE_NEWNET), "make the guest's network");
    network_.Reset(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
    card.Reset(Checked(AttachToTap("eth0"), "make the guest's card"));
  }).get();
  Checked(SetOffload(card.get(), offload), "set the card's offloads");
  vmm_.emplace(daemon, sandbox, Entry{.hand_over = {card.get()}});
  tap_ = vmm_->Must(AttachToTap, device);
  vmm_->Must(SetOffload, tap_, offload);
  vmm_->Must(StartCopying, tap_, card.get());
  vmm_->Must(StartCopying, card.get(), tap_);
  Inside([&] {
    Ip(fmt::format(R"(link set lo up
link set eth0 address 02:00:00:00:07:0{0} up
address add 10.7.0.{0}/24 dev eth0
address add fd07::{0}/64 dev eth0 nodad
route add default via 10.7.0.1
route add default via fd07::1)",
                   number));
  });
}

Fd Vm::Socket(const Address& peer, int type) const {
  return Inside([&] { return Fd(socket(peer.family(), type | SOCK_CLOEXEC, 0)); });
}

Fd Vm::Connect(const Address& peer, int type) const {
  return Inside([&] { return ConnectTo(peer, type); });
}

int Vm::ConnectErrno(const Address& peer) const {
  const Fd client = Socket(peer);
  return test::Connect(client.get(), peer) == 0 ? 0 : errno;
}

int NextError(const Fd& socket) {
  AwaitReadable(socket.get(), "an error on a socket");
  return Receive(socket.get()) < 0 ? errno : 0;
}

void TapTest::SetUpTestSuite() {
  BrokerTest::SetUpTestSuite();
  Ip(
      fmt::format("address replace {} dev lo\naddress replace {} dev lo\n"
                  "address replace {} dev lo\naddress replace {} dev lo",
                  kNear, kFar, kNear6, kFar6));
}

void TapTest::SetUp() {
  BrokerTest::SetUp();
  capfenced.Apply(R"(
[classes."net:connect"]
allow = ["0.0.0.0/0", "[::]/0", "*"]
[classes."net:bind"]
allow = ["0.0.0.0/0", "[::]/0"]
[classes."net:raw"]
)");
  MakeTap();
  capfenced.Create("vm", VmOptions());
}

void TapTest::TearDown() {
  BrokerTest::TearDown();
  Process({"ip", "-force", "-batch", "-"}, {.input = "link del vm0\nlink del vm1\nlink del br7\n"})
      .Wait();
}

Strings TapTest::PacketDenials() {
  Strings lines;
  for (const Json& record : capfenced.TakeRecords("denied")) {
    EXPECT_EQ(record.Text("comm"), "tap");
    EXPECT_EQ(record.Number("pid"), 0);
    lines.push_back(fmt::format("{} {} {} {} {}", record.Text("errno"), record.Text("reason"),
                                record.Text("class"), record.Text("object"),
                                record.Has("capability") ? record.Text("capability") : "-"));
  }
  lines.erase(std::ranges::unique(lines).begin(), lines.end());
  return lines;
}

}  // namespace capfence::test
