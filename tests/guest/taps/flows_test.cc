// What a guest's own network stack meets on a bound tap.
#include <bpf/bpf.h>
#include <capfence/taps.h>
#include <gmock/gmock-more-matchers.h>
#include <netdb.h>

#include "tests/guest/broker/name_server.h"
#include "tests/guest/taps/vm.h"

namespace capfence::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;
using namespace std::string_literals;

struct Link {
  const char* name;
  bool ipv6;
  Offload offload;
};

// More than one segment, each way.
void ExpectToCarry(const Fd& one, const Fd& other) {
  const std::string bytes(200'000, 'z');
  for (const auto& [from, to] : {std::pair(&one, &other), std::pair(&other, &one)}) {
    const std::jthread sender([&] { Say(*from, bytes); });
    size_t got = 0;
    for (std::string part = "."; got < bytes.size() && !part.empty(); got += part.size())
      part = ReceiveFrom(to->get());
    EXPECT_EQ(got, bytes.size());
  }
}

class TapFlows : public TapTest, public ::testing::WithParamInterface<Link> {
 protected:
  void SetUp() override {
    TapTest::SetUp();
    TryBind(capfenced, "vm").Ok();
    vm.emplace(capfenced, "vm", "vm0", 2, GetParam().offload);
  }
  void TearDown() override {
    vm.reset();
    TapTest::TearDown();
  }

  Held Grant(const Address& peer, Fields terms = {}) {
    return capfenced.Mint("vm", "net:connect", {peer.Text()}, std::move(terms));
  }

  bool ipv6 = GetParam().ipv6;
  std::string near = ipv6 ? kNear6 : kNear;
  std::string far = ipv6 ? kFar6 : kFar;
  std::string guest = ipv6 ? "fd07::2" : "10.7.0.2";
  int prohibited = ipv6 ? EACCES : EHOSTUNREACH;  // What Linux makes of the ICMP error.
  std::optional<Vm> vm;
};

TEST_P(TapFlows, AConnectionNeedsItsCapabilityUntilItsLastPacket) {
  const Server allowed(SOCK_STREAM, near), other(SOCK_STREAM, far);
  const Held held = Grant(allowed.address());
  const Fd client = vm->Connect(allowed.address()), server = allowed.Accept();
  const Fd waiting = vm->Connect(allowed.address()), its_server = allowed.Accept();
  ExpectToCarry(client, server);
  EXPECT_THAT(PacketDenials(), IsEmpty());

  capfenced.Mint("vm", "net:raw");
  EXPECT_EQ(vm->ConnectErrno(other.address()), ECONNREFUSED);
  EXPECT_THAT(PacketDenials(),
              ElementsAre("EPERM no_capability net:connect " + other.address().Text() + " -"));
  EXPECT_TRUE(other.IsQuiet());

  capfenced.Revoke(held);
  Say(client, "after");
  EXPECT_EQ(NextError(client), ECONNRESET);
  EXPECT_TRUE(IsQuiet(server.get()));
  Say(its_server, "after");
  EXPECT_EQ(NextError(waiting), ECONNRESET);
  EXPECT_EQ(NextError(its_server), ECONNRESET);
  EXPECT_THAT(PacketDenials(), ElementsAre(fmt::format("EACCES revoked net:connect {} {}",
                                                       allowed.address().Text(), held.id)));
}

TEST_P(TapFlows, ADatagramIsJudgedWholeAndOnlyItsAnswersComeBack) {
  const Server allowed(SOCK_DGRAM, near), other(SOCK_DGRAM, far), stranger(SOCK_DGRAM, near);
  Grant(allowed.address());
  Grant(stranger.address());
  const Fd client = vm->Connect(allowed.address(), SOCK_DGRAM);
  const Address own = Address::LocalEndOf(client.get());
  Checked(Connect(allowed.fd(), own), "answer the guest");
  for (const std::string& bytes : {"short"s, std::string(4000, 'f')}) {
    Say(client, bytes);
    EXPECT_EQ(allowed.Receive(), bytes);
    Checked(send(allowed.fd(), bytes.data(), bytes.size(), 0), "answer");
    EXPECT_EQ(ReceiveFrom(client.get()), bytes);
  }
  EXPECT_THAT(PacketDenials(), IsEmpty());

  const Fd denied = vm->Connect(other.address(), SOCK_DGRAM);
  Say(denied, "out");
  EXPECT_EQ(NextError(denied), prohibited);
  EXPECT_TRUE(other.IsQuiet());
  Checked(SendTo(stranger.fd(), own, 0), "send unasked");
  EXPECT_THAT(PacketDenials(),
              ElementsAre("EPERM no_capability net:connect " + other.address().Text() + " -",
                          "EPERM no_capability net:bind " + own.Text() + " -"));

  // An ICMP error about an allowed flow comes back.
  const Address closed(near, FreshPort());
  Grant(closed);
  const Fd unheard = vm->Connect(closed, SOCK_DGRAM);
  Say(unheard, "anyone?");
  EXPECT_EQ(NextError(unheard), ECONNREFUSED);
}

TEST_P(TapFlows, AConnectionToTheGuestNeedsNetBind) {
  const Server service = vm->Inside([&] { return Server(SOCK_STREAM, guest); });
  EXPECT_EQ(Fd(static_cast<int>(Dial(SOCK_STREAM, service.address()))) ? 0 : errno, ECONNREFUSED);
  EXPECT_THAT(PacketDenials(),
              ElementsAre("EPERM no_capability net:bind " + service.address().Text() + " -"));
  const Held held = capfenced.Mint("vm", "net:bind", {service.address().Text()});
  const Fd client = ConnectTo(service.address()), server = service.Accept();
  ExpectToCarry(client, server);
  capfenced.Revoke(held);
  Say(server, "after");
  EXPECT_EQ(NextError(server), ECONNRESET);
  EXPECT_TRUE(IsQuiet(client.get()));
  EXPECT_THAT(PacketDenials(), ElementsAre(fmt::format("EACCES revoked net:bind {} {}",
                                                       service.address().Text(), held.id)));
}

TEST_P(TapFlows, ANameWorksWithWhateverNameServerTheGuestHas) {
  NameServer name_server;
  const Server site(SOCK_STREAM, kPublicAddress);
  const std::string name = fmt::format("dns.test:{}", site.address().port());
  const Fd resolver = vm->Connect(Address(far, 53), SOCK_DGRAM);
  const auto look_up = [&] {
    Say(resolver, "id\1\0\0\1\0\0\0\0\0\0\3dns\4test\0\0\1\0\1"s);
    return ReceiveFrom(resolver.get());
  };
  EXPECT_EQ(look_up().at(3) & 0xf, 3);  // No such name.
  EXPECT_THAT(PacketDenials(), ElementsAre("EPERM no_capability net:connect dns.test -"));
  EXPECT_THAT(name_server.TakeQuestions(), IsEmpty());

  const Held held = capfenced.Mint("vm", "net:connect", {name});
  const std::string reply = look_up();
  in_addr made_up{};
  std::memcpy(&made_up, &reply.at(reply.size() - 4), sizeof(made_up));
  const Address address(inet_ntoa(made_up), site.address().port());
  const Fd client = vm->Connect(address);
  Say(client, "hello");
  const Fd server = site.Accept();
  EXPECT_EQ(ReceiveFrom(server.get()), "hello");
  ExpectToCarry(client, server);
  EXPECT_EQ(vm->ConnectErrno(Address(inet_ntoa(made_up), 1)), ECONNREFUSED);
  EXPECT_THAT(PacketDenials(), ElementsAre("EPERM no_capability net:connect dns.test:1 -"));

  capfenced.Revoke(held);
  EXPECT_EQ(NextError(client), ECONNRESET);
  EXPECT_THAT(PacketDenials(), Each("EACCES revoked net:connect " + name + " " + held.id));
}

INSTANTIATE_TEST_SUITE_P(Over, TapFlows,
                         ::testing::Values(Link{"ipv4", false, Offload::kOn},
                                           Link{"ipv4_whole_frames", false, Offload::kOff},
                                           Link{"ipv6", true, Offload::kOn},
                                           Link{"ipv6_whole_frames", true, Offload::kOff}),
                         [](const auto& link) { return link.param.name; });

using TapEpochs = TapTest;

TEST_F(TapEpochs, AFlowLivesThroughARollAndASuspensionButNotANarrowingOrAnExpiry) {
  TryBind(capfenced, "vm").Ok();
  const Vm vm(capfenced, "vm", "vm0");
  const Server kept(SOCK_STREAM, kNear), lost(SOCK_STREAM, kFar);
  const Held held = capfenced.Mint("vm", "net:connect", {"11.0.0.0/16"});
  const Fd client = vm.Connect(kept.address()), server = kept.Accept();
  const Fd other = vm.Connect(lost.address()), other_server = lost.Accept();
  ExpectToCarry(other, other_server);
  {
    const std::jthread traffic([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) ExpectToCarry(client, server);
    });
    for (int roll = 0; roll < 3; ++roll) capfenced.Apply(ConnectOnlyTo("11.0.0.0/16"));
  }
  EXPECT_THAT(PacketDenials(), IsEmpty());

  const Server of_datagrams(SOCK_DGRAM, kNear);
  const Fd datagrams = vm.Connect(of_datagrams.address(), SOCK_DGRAM);
  Say(datagrams, "before");
  EXPECT_EQ(of_datagrams.Receive(), "before");
  capfenced.Act("suspend", "vm");
  Say(datagrams, "lost");
  Say(client, "held up");
  Await("the record", [&] { return capfenced.Show("vm").Number("denials") > 0; });
  EXPECT_TRUE(IsQuiet(server.get()));
  capfenced.Act("resume", "vm");
  EXPECT_EQ(ReceiveFrom(server.get()), "held up");
  Say(datagrams, "after");
  EXPECT_EQ(of_datagrams.Receive(), "after");
  EXPECT_THAT(PacketDenials(), Each(StartsWith("EACCES suspended net:connect ")));

  capfenced.Apply(ConnectOnlyTo("11.0.1.0/24"));
  Say(other, "after");
  EXPECT_EQ(NextError(other), ECONNRESET);
  ExpectToCarry(client, server);
  EXPECT_THAT(PacketDenials(), ElementsAre(fmt::format("EACCES out_of_policy net:connect {} {}",
                                                       lost.address().Text(), held.id)));

  // No commit marks an expiry, so the flow's cached verdict must end by itself.
  const Held brief = capfenced.Mint("vm", "net:connect", {kept.address().Text()}, {{"ttl", "2s"}});
  capfenced.Revoke(held);
  while (Send(client.get()) == 1) usleep(50'000);
  EXPECT_THAT(PacketDenials(), ElementsAre(fmt::format("EACCES expired net:connect {} {}",
                                                       kept.address().Text(), brief.id)));
}

TEST_F(TapEpochs, AFlowThatIsForgottenGoesOnButNotUnderNetBind) {
  TryBind(capfenced, "vm").Ok();
  const Vm vm(capfenced, "vm", "vm0");
  const Server site(SOCK_STREAM, kNear);
  const Held held = capfenced.Mint("vm", "net:connect", {kNear});
  capfenced.Mint("vm", "net:bind", {"0.0.0.0/0"});
  const Fd client = vm.Connect(site.address()), server = site.Accept();
  const auto forget = [&] {
    const Fd flows(
        Checked(bpf_obj_get((capfenced.pin_dir() + "/cf_tap_outgoing").c_str()), "open"));
    for (cf_flow_key key{}; bpf_map_get_next_key(flows.get(), nullptr, &key) == 0;)
      bpf_map_delete_elem(flows.get(), &key);
  };
  forget();
  Say(server, "before");
  EXPECT_EQ(ReceiveFrom(client.get()), "before");
  capfenced.Revoke(held);
  forget();
  Say(server, "after");
  EXPECT_EQ(NextError(server), ECONNRESET);
  EXPECT_TRUE(IsQuiet(client.get()));
}

TEST_F(TapEpochs, APingNeedsAllPortsOfItsAddress) {
  TryBind(capfenced, "vm").Ok();
  const Vm vm(capfenced, "vm", "vm0");
  const auto ping = [&] {
    return vm.Inside(
        [] { return Process({"busybox", "ping", "-c1", "-W1", kNear}).Wait().status; });
  };
  capfenced.Mint("vm", "net:connect", {kNear + ":80"});
  EXPECT_EQ(ping(), 1);
  EXPECT_THAT(PacketDenials(), ElementsAre("EPERM no_capability net:connect " + kNear + ":0 -"));
  EXPECT_THAT(capfenced.Cli({"why", "vm"}).out,
              HasSubstr("cap mint vm net:connect " + kNear + "\n"));
  capfenced.Mint("vm", "net:connect", {kNear});
  EXPECT_EQ(ping(), 0);
}

}  // namespace
}  // namespace capfence::test
