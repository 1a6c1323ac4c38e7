// Connections and look-ups that the hooks have steered to the broker.
#include "base/encoding.h"
#include "broker/wire/dns.h"
#include "tests/unit/broker/rig.h"

namespace capfence::broker {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::IsEmpty;
using namespace std::literals;

const std::string kAccessDenied = "\x15\3\3\0\2\2\x31"s;
const std::string kPostgresWantsTls = "\0\0\0\x08\x04\xd2\x16\x2f"s;

struct Steered : BrokerRig {
  Pair Open(std::string_view first_bytes) {
    Peer client = Call("api.test");
    client.Say(first_bytes);
    Peer server(site.Accept());
    EXPECT_EQ(server.Hear(first_bytes.size()), first_bytes);
    return {std::move(client), std::move(server)};
  }
  // What the site has been sent on a connection that it has not accepted.
  std::string Leaked() { return site.IsQuiet() ? "" : Peer(site.Accept()).HearAll(); }
  std::string NoCapability(std::string_view host) const {
    return "EPERM no_capability net:connect " + At(host);
  }

  // The reply's status, and its last four bytes if it has an answer.
  std::string LookUp(std::string_view labels, uint16_t type = kTypeA) {
    const std::string query =
        "id\1\0\0\1\0\0\0\0\0\0"s.append(labels) + '\0' + BigEndian(type, 2) + "\0\1"s;
    Peer client = Hand({.is_for_lookups = true});
    client.Say(BigEndian(query.size(), 2) + query);
    const std::string reply = client.Hear(static_cast<uint8_t>(client.Hear(2).at(1)));
    const auto* last = reinterpret_cast<const uint8_t*>(reply.data()) + reply.size() - 4;
    return fmt::format("{}", reply.at(3) & 15) +
           (reply.at(7) == 0 ? ""
                             : fmt::format(" {}.{}.{}.{}", last[0], last[1], last[2], last[3]));
  }

  const CapabilityId held = Mint({At("api.test")});
};

TEST_F(Steered, AnyProtocolPassesWhoeverSpeaksFirstAndEachHalfEndsAlone) {
  Pair binary = Open("\1\2\3");
  binary.client.EndWriting();
  EXPECT_EQ(binary.server.HearAll(), "");
  binary.server.Say("still here");
  binary.server.EndWriting();
  EXPECT_EQ(binary.client.HearAll(), "still here");
  EXPECT_FALSE(binary.client.was_reset());

  Peer client = Call("api.test");
  Peer server(site.Accept());
  server.Say("220 ready\r\n");
  EXPECT_EQ(client.HearUntil("\n"), "220 ready\r\n");
  client.Say("EHLO me\r\n");
  EXPECT_EQ(server.HearUntil("\n"), "EHLO me\r\n");
  EXPECT_THAT(Denials(), IsEmpty());
}

TEST_F(Steered, TlsIsLeftAloneButMustNameAHostThatIsHeld) {
  Open(ClientHello("api.test"));
  Open(ClientHello(""));
  Peer client = Call("api.test");
  const std::string hello = ClientHello("other.test");
  client.Say(hello.substr(0, 3));
  client.Say(hello.substr(3));
  EXPECT_EQ(client.HearAll(), kAccessDenied);
  EXPECT_EQ(Leaked(), "");
  EXPECT_THAT(Denials(), ElementsAre(NoCapability("other.test")));

  const CapabilityId other = Mint({"other.test"});
  Pair both = Open(hello);
  Revoke(other);
  EXPECT_EQ(both.server.HearAll(), "");
}

TEST_F(Steered, SoItIsAfterPostgresHasAskedForIt) {
  Pair pair = Open(kPostgresWantsTls);
  pair.server.Say("S");
  EXPECT_EQ(pair.client.Hear(1), "S");
  pair.client.Say(ClientHello("other.test"));
  EXPECT_EQ(pair.client.HearAll(), kAccessDenied);
  EXPECT_EQ(pair.server.HearAll(), "");
  EXPECT_THAT(Denials(), ElementsAre(NoCapability("other.test")));
}

TEST_F(Steered, EachRequestMustNameAHostThatIsHeld) {
  for (const std::string& second : {"GET / HTTP/1.1\r\nHost: other.test\r\n\r\n"s,
                                    RequestTo(site.port(), "GET http://other.test/")}) {
    Pair pair = Open(RequestTo(site.port(), "GET /"));
    pair.server.Say(ReplyWith("first"));
    EXPECT_EQ(pair.client.HearReply().body, "first");
    pair.client.Say(second);
    EXPECT_EQ(pair.client.HearReply().head.status, 403);
    EXPECT_EQ(pair.server.HearAll(), "");
    EXPECT_THAT(Denials(), ElementsAre(NoCapability("other.test")));
  }
}

TEST_F(Steered, ARevokeEndsAStreamThatIsIdleAndASuspensionDoesNot) {
  Pair pair = Open("\1");
  WithHost([](NativeHost& host) {
    Must(host.controller().restrictions.Commit(host.Operator(),
                                               {Restriction::Kind::kSuspend, 0, {{"agent"}}}));
  });
  std::this_thread::sleep_for(250ms);  // For the broker to look.
  WithHost([](NativeHost& host) {
    const Principal actor = Principal::Operator();
    Must(host.controller().committer.Commit(
        Must(PlanSuspension(host.graph(), actor, {&host.Named("agent")}, ChangeKind::kResume)),
        {}));
  });
  pair.client.Say("on");
  EXPECT_EQ(pair.server.Hear(2), "on");
  Revoke(held);
  EXPECT_EQ(pair.client.HearAll() + pair.server.HearAll(), "");
  EXPECT_TRUE(pair.client.was_reset());
  EXPECT_THAT(Denials(), ElementsAre("EACCES revoked net:connect " + At("api.test")));
}

TEST_F(Steered, AStreamOutlivesTheDaemonAndNoByteFollowsACommitThatItHasNotSeen) {
  Pair pair = Open("\1");
  StopDaemon();
  pair.server.Say("alone");
  EXPECT_EQ(pair.client.Hear(5), "alone");
  Mint({"other.test"});
  pair.server.Say("waits");
  StartNextDaemon();
  EXPECT_EQ(pair.client.Hear(5), "waits");
  StopDaemon();
  Revoke(held);
  pair.server.Say("late");
  StartNextDaemon();
  EXPECT_EQ(pair.client.HearAll(), "");
}

TEST_F(Steered, OnlyANameThatIsHeldIsLookedUp) {
  EXPECT_EQ(LookUp("\3API\4test"), "0 198.18.0.1");
  EXPECT_EQ(LookUp("\3api\4test", kTypeAaaa), "0");
  EXPECT_EQ(LookUp("\3api\4test", 65), "0");
  EXPECT_EQ(LookUp("\11localhost"), "0 127.0.0.1");
  EXPECT_EQ(LookUp("\6stolen\3api\4test"), "3");
  EXPECT_EQ(LookUp("\10api.test"), "3");
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability net:connect stolen.api.test"));
  Mint({"absent.test", "new.test"});
  EXPECT_EQ(LookUp("\6absent\4test"), "3");
  EXPECT_EQ(LookUp("\3new\4test"), "0 198.18.0.2");
  Revoke(held);
  EXPECT_EQ(LookUp("\3api\4test"), "3");
  EXPECT_THAT(Denials(), ElementsAre(EndsWith("revoked net:connect api.test")));
  EXPECT_THAT(Resolved(), ElementsAre("api.test", "absent.test", "new.test"));
}

}  // namespace
}  // namespace capfence::broker
