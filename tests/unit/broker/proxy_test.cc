// The explicit proxy, against RFC 9110, 9112 and 1928, and the upstream proxy.
#include <thread>

#include "base/encoding.h"
#include "tests/unit/broker/rig.h"

namespace capfence::broker {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;
using namespace std::literals;

struct Proxying : BrokerRig {
  Proxying() { Mint({"*.test"}); }

  std::string Get(std::string_view host, std::string_view fields = "") const {
    return fmt::format("GET http://{}/a?b HTTP/1.1\r\nHost: elsewhere\r\n{}\r\n", At(host), fields);
  }
  Peer Ask(std::string_view request) {
    Peer client = CallProxy();
    client.Say(request);
    return client;
  }
  Peer Connect(std::string_view host) { return Ask("CONNECT " + At(host) + " HTTP/1.1\r\n\r\n"); }
  // The code of the reply.
  int AskSocks(Peer client, const std::string& host) const {
    client.Say("\5\1\0"sv);
    EXPECT_EQ(client.Hear(2), "\5\0"sv);
    client.Say("\5\1\0\3"s + BigEndian(host.size(), 1) + host + BigEndian(site.port(), 2));
    return client.Hear(10).at(1);
  }
};

TEST_F(Proxying, EachRequestOfAConnectionGoesToItsOwnSite) {
  const Listener other;
  Peer client = Ask(Get("api.test") + Get("api.test"));
  Peer server(site.Accept());
  for (const char* body : {"one", "two"}) {
    const Message request = server.HearRequest();
    EXPECT_EQ(request.head.target + " " + request.Field("Host"), "/a?b " + At("api.test"));
    server.Say(ReplyWith(body));
    EXPECT_EQ(client.HearReply().body, body);
  }
  client.Say(fmt::format("GET http://other.test:{}/ HTTP/1.1\r\n\r\n", other.port()));
  Peer second(other.Accept());
  EXPECT_THAT(second.HearRequest().Field("Host"), StartsWith("other.test:"));
  second.Say(ReplyWith("three"));
  EXPECT_EQ(client.HearReply().body, "three");
  client.Say(Get("api.example"));
  EXPECT_EQ(client.HearReply().Field("Capfence-Reason"), "no_capability");
  EXPECT_EQ(server.HearAll() + second.HearAll(), "");
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability net:connect " + At("api.example")));
  EXPECT_THAT(Resolved(), ElementsAre("api.test", "other.test"));
}

TEST_F(Proxying, FieldsForOneHopGoNoFurther) {
  Peer client =
      Ask(Get("api.test",
              "Connection: X-One, keep-alive\r\nx-one: 1\r\nConnection: x-two\r\nX-Two: 2\r\n"
              "Proxy-Authorization: Basic eDp5\r\nTE: gzip\r\nX-Kept: 3\r\n"));
  Peer server(site.Accept());
  EXPECT_EQ(server.HearRequest().head.fields,
            (Fields{{"Host", At("api.test")}, {"X-Kept", "3"}, {"Via", "1.1 capfence"}}));
  server.Say(ReplyWith("", "Connection: X-Three\r\nX-Three: 3\r\nKeep-Alive: 5\r\n"));
  EXPECT_EQ(client.HearReply().head.fields, (Fields{{"Via", "1.1 capfence"}}));
}

TEST_F(Proxying, ABadReplyGives502) {
  for (const std::string& reply :
       {""s, "nonsense\r\n\r\n"s, "HTTP/1.1 200 OK\r\nContent-Le"s, "HTTP/1.1 099 Low\r\n\r\n"s,
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n"s,
        "HTTP/1.1 101 Switching\r\nUpgrade: h2c\r\n\r\n"s,
        "HTTP/1.1 200 OK\r\nX: " + std::string(kMostHeadBytes, 'x')}) {
    Peer client = Ask(Get("api.test"));
    Peer server(site.Accept());
    server.HearRequest();
    server.Say(reply);
    server.EndWriting();
    EXPECT_EQ(client.HearReply().head.status, 502) << reply.substr(0, 80);
  }
  EXPECT_THAT(Denials(), IsEmpty());
}

TEST_F(Proxying, AReplyThatIsCutShortNeverLooksWhole) {
  Peer client = Ask(Get("api.test"));
  Peer server(site.Accept());
  server.HearRequest();
  server.Say("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n");
  client.HearUntil("part\r\n");
  server.EndWriting();
  EXPECT_EQ(client.HearAll(), "");
  EXPECT_TRUE(client.was_reset());
}

TEST_F(Proxying, AServerThatIsSilentGives504) {
  timeouts.reply = timeouts.connect = 200ms;
  Peer waiting = Ask(Get("api.test"));
  const Peer server(site.Accept());
  EXPECT_EQ(waiting.HearReply().head.status, 504);
  site.Clog();
  EXPECT_EQ(Connect("api.test").HearReply().head.status, 504);
  EXPECT_EQ(AskSocks(CallProxy(), "api.test"), 6);
}

// A full backlog drops the first SYN, so the answer comes as late as a distant server's.
TEST_F(Proxying, AServerThatAnswersLateIsReached) {
  timeouts.connect = 1h;
  site.Clog();
  Peer client = Connect("api.test");
  std::this_thread::sleep_for(200ms);
  const Fd made_room = site.Accept();
  EXPECT_EQ(client.HearUntil("\r\n\r\n"), kEstablished);
  Peer server(site.Accept());
  server.Say("late");
  EXPECT_EQ(client.Hear(4), "late");
}

// With a time limit for each address, this would take longer than a Peer waits.
TEST_F(Proxying, AnAddressThatIsSilentDoesNotHoldUpTheNext) {
  timeouts.connect = 1h;
  const Fd silent(socket(AF_INET, SOCK_STREAM, 0));
  const Fd filler(socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address{AF_INET, htons(site.port()), {htonl(INADDR_LOOPBACK + 1)}};
  const auto* first = reinterpret_cast<const sockaddr*>(&address);
  ASSERT_EQ(bind(silent.get(), first, sizeof(address)), 0);
  ASSERT_EQ(listen(silent.get(), 0), 0);
  ASSERT_EQ(connect(filler.get(), first, sizeof(address)), 0);
  Peer client = Connect("twice.test");
  EXPECT_EQ(client.HearUntil("\r\n\r\n"), kEstablished);
  EXPECT_FALSE(site.IsQuiet());
}

TEST_F(Proxying, SocksGetsEachFailureInSocks) {
  EXPECT_EQ(AskSocks(CallProxy(), "api.test"), 0);
  EXPECT_EQ(AskSocks(CallProxy(), "api.example"), 2);
  EXPECT_EQ(AskSocks(CallProxy(), "absent.test"), 4);
  std::vector<Peer> silent;
  silent.reserve(256);
  for (int i = 0; i < 256; ++i) silent.push_back(CallProxy());
  EXPECT_EQ(AskSocks(CallProxy(), "api.test"), 1);
  EXPECT_EQ(Connect("api.test").HearReply().Field("Capfence-Reason"), "limit");
}

TEST_F(Proxying, LocalhostIsTheAddressOfLoopbackThatIsHeld) {
  EXPECT_EQ(Connect("localhost").HearReply().head.status, 403);
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability net:connect " + At("127.0.0.1")));
  Mint({At("127.0.0.1")});
  EXPECT_EQ(Connect("LocalHost").HearUntil("\r\n\r\n"), kEstablished);
  EXPECT_THAT(Resolved(), IsEmpty());
}

TEST_F(Proxying, AnUploadWaitsFor100ContinueAndKeepsItsTrailers) {
  Peer client = Ask(fmt::format(
      "PUT http://{}/ HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n",
      At("api.test")));
  Peer server(site.Accept());
  EXPECT_THAT(server.HearUntil("\r\n\r\n"), HasSubstr("Expect: 100-continue"));
  server.Say("HTTP/1.1 100 Continue\r\n\r\n");
  EXPECT_EQ(client.HearReply().head.status, 100);
  client.Say("2;odd=1\r\nab\r\n0\r\nDigest: x\r\nHost: other\r\n\r\n");
  EXPECT_EQ(server.HearUntil("\r\n\r\n"), "2\r\nab\r\n0\r\nDigest: x\r\n\r\n");
  server.Say("HTTP/1.0 200 OK\r\n\r\nto the end");
  server.EndWriting();
  EXPECT_EQ(client.HearReply().body, "to the end");
}

struct BehindAProxy : Proxying {
  BehindAProxy() {
    settings.upstream_proxy = fmt::format("http://me:p%40ss@127.0.0.1:{}", company.port());
    settings.upstream_bypass = {"near.test"};
  }

  const Listener company;
};

TEST_F(BehindAProxy, ANameThatOnlyItCanResolveGoesThroughIt) {
  Peer client = Connect("absent.test");
  Peer proxy(company.Accept());
  EXPECT_EQ(
      proxy.HearUntil("\r\n\r\n"),
      fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\nProxy-Authorization: Basic {1}\r\n\r\n",
                  At("absent.test"), EncodeBase64("me:p@ss")));
  proxy.Say("HTTP/1.0 200 OK\r\n\r\nSSH-2.0-server\r\n");
  EXPECT_EQ(client.HearUntil("server\r\n"), kEstablished + "SSH-2.0-server\r\n");

  Peer plain = Call("absent.test");
  plain.Say("GET /a HTTP/1.1\r\nHost: " + At("absent.test") + "\r\n\r\n");
  // The broker asks for a tunnel if the client is slow to speak.
  Peer second(company.Accept());
  std::string request = second.HearUntil("\r\n\r\n");
  if (request.starts_with("CONNECT")) {
    second.Say("HTTP/1.1 403 No\r\n\r\n");
    second = Peer(company.Accept());
    request = second.HearUntil("\r\n\r\n");
  }
  EXPECT_THAT(request, StartsWith("GET http://" + At("absent.test") + "/a HTTP/1.1\r\n"));
}

TEST_F(BehindAProxy, ItsRefusalIsNamedWithoutThePassword) {
  Peer client = Connect("api.test");
  Peer proxy(company.Accept());
  proxy.HearUntil("\r\n\r\n");
  proxy.Say("HTTP/1.1 407 Who\r\n\r\n");
  const Message reply = client.HearReply();
  EXPECT_EQ(reply.head.status, 502);
  EXPECT_THAT(reply.Field("Capfence-Error"),
              HasSubstr("the upstream proxy answers 407 for " + At("api.test")));
  EXPECT_THAT(reply.body, HasSubstr("the upstream proxy answers 407"));
  EXPECT_THAT(DetailOf(UpstreamProxy::Parse("https://me:hidden@proxy.test", {})),
              ::testing::AllOf(HasSubstr("must be http://"), ::testing::Not(HasSubstr("hidden"))));
}

TEST_F(BehindAProxy, NorDoesItsPageOfAnErrorShowThat) {
  Peer client = Ask(Get("api.test"));
  Peer proxy(company.Accept());
  const std::string page = "you sent " + proxy.HearRequest().Field("Proxy-Authorization");
  proxy.Say(fmt::format("HTTP/1.1 503 No\r\nContent-Length: {}\r\n\r\n{}", page.size(), page));
  EXPECT_EQ(client.HearReply().body, "you sent Basic xxxxxxxxxxxx");
  client.Say("TRACE http://" + At("api.test") + "/ HTTP/1.1\r\nMax-Forwards: 0\r\n\r\n");
  EXPECT_EQ(client.HearReply().head.status, 405);
}

TEST_F(BehindAProxy, OnlyANameThatItCarriesHasItsFailureRemembered) {
  settings.upstream_bypass = {"absent.test"};
  for (int i = 0; i < 2; ++i) EXPECT_EQ(Connect("absent.test").HearReply().head.status, 502);
  EXPECT_THAT(Resolved(), ElementsAre("absent.test", "absent.test"));
}

TEST_F(BehindAProxy, TheRulesHoldBeforeItAndWhatIsNearGoesDirectly) {
  EXPECT_EQ(Connect("api.example").HearReply().Field("Capfence-Reason"), "no_capability");
  EXPECT_EQ(Connect("inner.test").HearReply().Field("Capfence-Reason"), "out_of_policy");
  EXPECT_EQ(Connect("near.test").HearUntil("\r\n\r\n"), kEstablished);
  EXPECT_TRUE(company.IsQuiet());
}

}  // namespace
}  // namespace capfence::broker
