// The broker's memory while a download passes: 256 MB, or 10 GB with CAPFENCE_LONG. The server is
// faster than the client, so whatever the broker would hold, it does.
#include <future>

#include "base/files.h"
#include "tests/unit/broker/http2_peer.h"
#include "tests/unit/broker/rig.h"

namespace capfence::broker {
namespace {

constexpr size_t kBlock = 100'000;
constexpr size_t kMostGrowth = size_t{16} << 20;

size_t Blocks() {
  return (getenv("CAPFENCE_LONG") != nullptr ? 10'000'000'000 : 256'000'000) / kBlock;
}

size_t PeakMemory() {
  const std::string status = Must(ReadFile("/proc/self/status"));
  return std::stoul(status.substr(status.find("VmHWM:") + 6)) << 10;
}

struct Download : BrokerRig {
  Download() {
    AddSecret();
    Mint({"key"}, Class::kSecretUse);
    Mint({"*.test"});
  }

  // The server says `block` again and again, for which the client should hear kBlock bytes or more.
  static void ExpectFlatMemory(Pair& pair, const std::string& block) {
    const size_t blocks = Blocks();
    const size_t before = PeakMemory();
    auto sent = std::async(std::launch::async, [&] {
      for (size_t i = 0; i <= blocks; ++i) pair.server.Say(block);
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    size_t heard = 0;
    for (size_t more = 1; more != 0 && heard < blocks * kBlock; heard += more)
      more = pair.client.HearSome().size();
    EXPECT_GE(heard, blocks * kBlock);
    EXPECT_LT(PeakMemory() - before, kMostGrowth);
    pair.client = Peer(Fd());
    sent.get();
  }

  Pair Request(std::string_view reply_fields) {
    Pair pair = OpenTls();
    pair.client.Say(RequestTo(site.port(), "GET /", "X-Key: " + Placeholder() + "\r\n"));
    pair.server.HearRequest();
    pair.server.Say(fmt::format("HTTP/1.1 200 OK\r\n{}\r\n", reply_fields));
    return pair;
  }
};

TEST_F(Download, ThroughATunnel) {
  Pair pair{Call("other.test"), Peer(site.Accept())};
  ExpectFlatMemory(pair, std::string(kBlock, 'x'));
}

TEST_F(Download, ThatIsSearchedForASecret) {
  Pair pair = Request("");
  ExpectFlatMemory(pair, std::string(kBlock - kKey.size(), 's') + kKey);
}

TEST_F(Download, OverHttp2AfterManyInterimReplies) {
  Pair pair = OpenTls("h2");
  Http2Peer client(std::move(pair.client), Http2End::Role::kClient);
  Http2Peer server(std::move(pair.server), Http2End::Role::kServer);
  client.Request({.method = "GET", .target = "/", .fields = {{"host", At("api.test")}}});
  server.AwaitHead(1);
  const size_t before = PeakMemory();
  for (int i = 0; i < 1000; ++i) server.Reply(1, {{"link", std::string(60'000, 'x')}}, 103);
  auto sent = std::async(std::launch::async, [&] {
    server.Reply(1);
    for (size_t i = 0; i < Blocks(); ++i) {
      server.Send(1, std::string(kBlock, 'x'));
      server.Await(1, [](const auto& stream) { return stream.unsent.empty(); });
    }
  });
  size_t heard = 0;
  client.Await(1, [&](auto& stream) {
    heard += std::exchange(stream.body, {}).size();
    return heard == Blocks() * kBlock;
  });
  sent.get();
  EXPECT_LT(PeakMemory() - before, kMostGrowth);
}

TEST_F(Download, ThatIsDecompressed) {
  Pair pair = Request("Content-Encoding: gzip\r\n");
  ExpectFlatMemory(pair, Gzip(std::string(kBlock, 'x')));
}

}  // namespace
}  // namespace capfence::broker
