// Secrets and HTTP rules over HTTP/2.
#include <future>

#include "tests/unit/broker/http2_peer.h"
#include "tests/unit/broker/rig.h"

namespace capfence::broker {
namespace {

using ::testing::ElementsAre;

struct Http2 : BrokerRig {
  void SetUp() override {
    AddSecret();
    use = Mint({"key"}, Class::kSecretUse);
    Mint({"* https://" + At("api.test") + "/v1"}, Class::kNetHttp);
    placeholder = Placeholder();
    Pair pair = OpenTls("h2");
    EXPECT_EQ(pair.client.application(), "h2");
    client.emplace(std::move(pair.client), Http2End::Role::kClient);
    server.emplace(std::move(pair.server), Http2End::Role::kServer);
  }

  void TearDown() override {
    client.reset();
    server.reset();
    BrokerRig::TearDown();
  }

  Head Post(std::string path = "/v1/chat") const {
    return {.method = "POST",
            .target = std::move(path),
            .fields = {{"host", At("api.test")}, {"x-key", placeholder}}};
  }

  CapabilityId use = 0;
  std::string placeholder;
  std::optional<Http2Peer> client, server;
};

TEST_F(Http2, BothWaysStreamAtOnceAndAnEchoIsTakenOut) {
  const int32_t call = client->Request(Post(), true);
  EXPECT_EQ(server->AwaitHead(1).Field("x-key"), kKey);
  server->Reply(1, {{"x-was", kKey}});
  server->Send(1, "one\n" + kKey.substr(0, 10));
  client->Await(call, [](const auto& got) { return got.body == "one\n"; });
  client->Send(call, "more", Fields());
  EXPECT_EQ(server->AwaitEnd(1).body, "more");
  server->Send(1, kKey.substr(10), Fields{{"grpc-message", kKey}});
  const Message& reply = client->AwaitEnd(call);
  EXPECT_EQ(reply.body + " " + reply.Field("x-was"), "one\n" + placeholder + " " + placeholder);
  EXPECT_EQ(reply.trailers, (Fields{{"grpc-message", placeholder}}));
}

TEST_F(Http2, EachStreamIsJudgedAndTheOthersGoOn) {
  EXPECT_EQ(client->AwaitEnd(client->Request(Post("/v1/../admin"))).head.status, 403);
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability net:http POST https://" + At("api.test") +
                                     "/v1/../admin"));
  Head elsewhere = Post();
  elsewhere.Set("host", "other.test");
  EXPECT_EQ(client->AwaitEnd(client->Request(elsewhere)).head.status, 403);
  EXPECT_THAT(Denials(), ElementsAre("EPERM no_capability net:connect " + At("other.test")));

  Head open = Post("/v1/public");
  open.Remove("x-key");
  const int32_t with_key = client->Request(Post());
  const int32_t without = client->Request(open);
  EXPECT_EQ(server->AwaitEnd(3).head.target, "/v1/public");
  server->Reply(1);
  server->Reply(3);
  client->AwaitHead(with_key);
  Revoke(use);
  server->Send(1, "late", Fields());
  server->Send(3, "fine", Fields());
  const Http2Peer::Stream& cut = client->AwaitClose(with_key);
  EXPECT_EQ(cut.closed, StreamError::kInternal);
  EXPECT_EQ(cut.body, "");
  EXPECT_EQ(client->AwaitEnd(without).body, "fine");
  EXPECT_EQ(client->AwaitEnd(client->Request(Post())).Field("capfence-reason"), "revoked");
  EXPECT_THAT(Denials(),
              ElementsAre("EACCES revoked secret:use key", "EACCES revoked secret:use key"));
}

TEST_F(Http2, BodiesLargerThanEveryWindowPassWhole) {
  const std::string body(size_t{9} << 20, 'b');
  auto echo = std::async(std::launch::async, [&] {
    const std::string got = server->AwaitEnd(1).body;
    server->Reply(1);
    server->Send(1, got, Fields());
    server->AwaitClose(1);
  });
  const int32_t call = client->Request(Post(), true);
  client->Send(call, body, Fields());
  EXPECT_TRUE(client->AwaitEnd(call).body == body);
  echo.get();
}

// What a cancelled stream had in flight must be given back to the connection's window.
TEST_F(Http2, ACancelReachesTheServerAndCostsNoWindow) {
  const std::string part(100'000, 'p');
  for (int32_t stream = 1; stream < 80; stream += 2) {
    client->Request(Post(), true);
    server->AwaitHead(stream);
    client->Send(stream, part);
    server->Reply(stream);
    server->Send(stream, part);
    client->AwaitHead(stream);
    client->Cancel(stream);
    EXPECT_EQ(server->AwaitClose(stream).closed, StreamError::kCancel);
  }
  client->Send(client->Request(Post(), true), "last", Fields());
  EXPECT_EQ(server->AwaitEnd(81).body, "last");
}

// It is given heads for a peer that never reads.
TEST_F(Http2, NoEndQueuesHeadsWithoutLimit) {
  Head wordy = Post();
  wordy.Set("x", std::string(60'000, 'x'));
  Http2Peer stuck(Peer(Fd()), Http2End::Role::kClient);
  int taken = 0;
  for (int32_t stream = 0; taken < 1000 && (stream = stuck.Request(wordy)) != 0; ++taken) {
    if (taken >= 100) stuck.Cancel(stream);
  }
  EXPECT_LT(taken, 130) << "100 are sent before the peer has said how many it takes";
}

struct Http2InAHurry : Http2 {
  Http2InAHurry() { timeouts.reply = timeouts.idle = std::chrono::seconds(2); }
};

TEST_F(Http2InAHurry, ASilentServerGives504AndAnIdleConnectionEnds) {
  const int32_t call = client->Request(Post());
  EXPECT_EQ(client->AwaitEnd(call).head.status, 504);
  EXPECT_THAT([&] { client->AwaitHead(call + 2); },
              ::testing::ThrowsMessage<std::runtime_error>("the connection has ended"));
}

TEST_F(Http2, AServerThatHangsUpGives502) {
  const int32_t call = client->Request(Post());
  server->AwaitEnd(1);
  server.reset();
  EXPECT_EQ(client->AwaitEnd(call).head.status, 502);
}

}  // namespace
}  // namespace capfence::broker
