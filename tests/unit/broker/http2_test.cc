// Secrets and HTTP rules over HTTP/2.
#include "broker/wire/http2.h"

#include <future>

#include "tests/unit/broker/rig.h"

namespace capfence::broker {
namespace {

using ::testing::ElementsAre;

// A client or a server that takes one step at a time.
class Http2Peer final : Http2End::Handler {
 public:
  struct Stream : Message {
    bool has_head = false, has_ended = false;
    std::optional<StreamError> closed;
    std::string unsent;
    std::optional<Fields> ending;
  };

  Http2Peer(Peer peer, Http2End::Role role) : peer_(std::move(peer)), end_(role, *this) { Flush(); }

  int32_t Request(const Head& head, bool has_body = false) {
    const int32_t stream = end_.SendRequest(head, true, has_body);
    Flush();
    return stream;
  }
  void Reply(int32_t stream, Fields fields = {}) {
    end_.SendReply(stream, {.status = 200, .fields = std::move(fields)}, true);
    Flush();
  }
  // With `trailers`, the body ends here.
  void Send(int32_t stream, std::string_view bytes, std::optional<Fields> trailers = std::nullopt) {
    streams_[stream].unsent += bytes;
    streams_[stream].ending = std::move(trailers);
    end_.Resume(stream);
    Flush();
  }
  void Cancel(int32_t stream) {
    end_.Reset(stream, StreamError::kCancel);
    Flush();
  }

  const Stream& Await(int32_t stream, const std::function<bool(const Stream&)>& condition) {
    while (!condition(streams_[stream])) {
      const std::string bytes = peer_.HearSome();
      if (bytes.empty()) throw std::runtime_error("the connection has ended");
      Must(end_.Receive(bytes));
      Flush();
    }
    return streams_[stream];
  }
  const Stream& AwaitHead(int32_t stream) { return Await(stream, &Stream::has_head); }
  const Stream& AwaitEnd(int32_t stream) { return Await(stream, &Stream::has_ended); }
  const Stream& AwaitClose(int32_t stream) {
    return Await(stream, [](const Stream& one) { return one.closed.has_value(); });
  }

 private:
  void Flush() {
    for (std::string out; Must(end_.Send(out)), !out.empty(); out.clear()) peer_.Say(out);
  }
  void OnHead(Http2End&, int32_t stream, Head head, bool) override {
    Stream& one = streams_[stream];
    if (one.has_head) one.trailers = head.fields;
    if (!std::exchange(one.has_head, true)) one.head = std::move(head);
  }
  void OnBody(Http2End& end, int32_t stream, std::string_view bytes) override {
    streams_[stream].body += bytes;
    end.Acknowledge(stream, bytes.size());
  }
  void OnEnd(Http2End&, int32_t stream) override { streams_[stream].has_ended = true; }
  void OnClose(Http2End&, int32_t stream, StreamError error) override {
    streams_[stream].closed = error;
  }
  void OnSentEnd(Http2End&, int32_t) override {}
  void OnGoAway(Http2End&) override {}
  Http2End::Output TakeOutput(Http2End&, int32_t stream, char* room, size_t size) override {
    Stream& one = streams_[stream];
    const size_t bytes = one.unsent.copy(room, size);
    one.unsent.erase(0, bytes);
    if (!one.unsent.empty() || !one.ending) return {bytes};
    return {bytes, true, *one.ending};
  }

  Peer peer_;
  Http2End end_;
  std::map<int32_t, Stream> streams_;
};

struct Http2 : BrokerRig {
  Http2() {
    AddSecret();
    use = Mint({"key"}, Class::kSecretUse);
    Mint({"* https://" + At("api.test") + "/v1"}, Class::kNetHttp);
    placeholder = Placeholder();
    Pair pair = OpenTls("h2");
    EXPECT_EQ(pair.client.application(), "h2");
    client.emplace(std::move(pair.client), Http2End::Role::kClient);
    server.emplace(std::move(pair.server), Http2End::Role::kServer);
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

TEST_F(Http2, AServerThatHangsUpGives502) {
  const int32_t call = client->Request(Post());
  server->AwaitEnd(1);
  server.reset();
  EXPECT_EQ(client->AwaitEnd(call).head.status, 502);
}

}  // namespace
}  // namespace capfence::broker
