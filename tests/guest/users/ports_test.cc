// Servers in a private network: shown to the host, and of a sub-agent.
#include "tests/guest/broker/client.h"
#include "tests/guest/users/fixture.h"

namespace capfence::test {
namespace {

using Ports = UserTest;

TEST_F(Ports, APublishedOneIsOnTheHostsLoopbackUntilItIsRevoked) {
  const Address outside("127.0.0.1", FreshPort());
  const Process server(alice.Command(fmt::format(
      R"(exec capfence run --name dev --publish {}:3000 -- perl -MIO::Socket::INET -e '
        $| = 1; $s = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1:3000") or die;
        print "serving"; $c = $s->accept; print $c $_ while <$c>; sleep')",
      outside.port())));
  server.AwaitOutput("serving");
  const Fd client = ConnectTo(outside);
  Say(client, "hello\n");
  EXPECT_EQ(ReceiveFrom(client.get()), "hello\n");
  EXPECT_EQ(Dial(SOCK_STREAM, Address("127.0.0.1", 3000)), -1);
  EXPECT_EQ(Dial(SOCK_STREAM, Address("127.0.0.2", outside.port())), -1);
  EXPECT_THAT(alice.Transcript(fmt::format("capfence run --publish {} -- true", outside.port())),
              HasSubstr("in use"));

  for (const Json& capability : capfenced.Show("dev@alice").Objects("capabilities")) {
    if (capability.Text("class") == "net:bind") capfenced.Revoke(Held(capability));
  }
  Say(client, "again\n");
  EXPECT_EQ(HearAll(client), "");
}

TEST_F(Ports, TheRelayShowsNoneOfTheLaunchersArguments) {
  EXPECT_EQ(
      alice.Transcript(fmt::format(
          R"sh(capfence run --env K=made-up-key-0123456789 --env-secret K=api.test --publish {} -- \
    bash -c 'until relay=$(pgrep capfence-relay); do :; done; tr -d "\0" </proc/$relay/cmdline')sh",
          FreshPort())),
      "capfence");
}

TEST_F(Ports, AChildsMappedAddressDoesNotPassForItsParentsIpv6One) {
  EXPECT_EQ(
      alice.Transcript(
          R"sh(export CHILD='use Socket ":all"; sub at { pack_sockaddr_in6(40000, inet_pton(AF_INET6, shift)) }
      socket(S, AF_INET6, SOCK_STREAM, 0); bind(S, at("::ffff:0.0.0.0")) and listen(S, 1) or die;
      socket(C, AF_INET6, SOCK_STREAM, 0); connect(C, at("::1")) or print "$!"'
    capfence run --private-net --env CHILD -- perl -MIO::Socket::IP -e '
      $s = IO::Socket::IP->new(Listen => 1, LocalHost => "::1", LocalPort => 40000) or die;
      system "capfence", "run", "--", "perl", "-e", $ENV{CHILD}')sh"),
      "Operation not permitted");
}

TEST_F(Ports, AChildServesOnRandomOnesAndReachesNoneOfItsParents) {
  const std::string listen =
      R"($s = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1") or die;)";
  EXPECT_EQ(alice.Transcript(fmt::format(R"sh(
    export CHILD='{0} $c = IO::Socket::INET->new("127.0.0.1:" . $s->sockport) or die; print $c "own\n";
      print scalar readline $s->accept; IO::Socket::INET->new("127.0.0.1:$ARGV[0]") or print "$!\n";
      IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1:3000") or print "$!\n"'
    capfence run --private-net --env CHILD -- perl -MIO::Socket::INET -e '{0}
      system "capfence", "run", "--", "perl", "-MIO::Socket::INET", "-e", $ENV{{CHILD}}, $s->sockport')sh",
                                         listen)),
            "own\nOperation not permitted\nOperation not permitted\n");
}

}  // namespace
}  // namespace capfence::test
