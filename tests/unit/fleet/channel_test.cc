// The real connection to etcd, without TLS, against a server on the loopback interface.
#include "fleet/channel.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <boost/asio/io_context.hpp>

#include "base/files.h"
#include "base/sockets.h"
#include "tests/unit/graph/world.h"

namespace capfence::fleet {
namespace {

struct Channels : testing::Test {
  Channels() { fcntl(listener.get(), F_SETFL, O_NONBLOCK); }

  // Runs the loop until the whole request has arrived. Every request here has the body "{}".
  void Reply(std::string_view reply) {
    for (std::string request; !request.ends_with("{}");) {
      io.restart();
      io.run_for(std::chrono::milliseconds(1));
      ASSERT_TRUE(received.empty()) << received.front();
      if (!server) server.Reset(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK));
      for (char byte = 0; read(server.get(), &byte, 1) == 1;) request += byte;
    }
    Must(WriteAll(server.get(), "the socket", reply));
  }
  Texts RunToTheEnd() {
    io.restart();
    io.run();
    return std::exchange(received, {});
  }

  static constexpr std::chrono::seconds kTimeout{30};
  Fd listener = Must(ListenOnLoopback(0));
  Fd server;
  std::string url = fmt::format("http://127.0.0.1:{}", PortOf(listener.get()));
  boost::asio::io_context io;
  std::shared_ptr<Channel> channel = Must(MakeDialer(io, {}))(Must(ParseEndpoint(url)));
  Texts received;
  Channel::Receiver receive = [this](const Result<std::string>& text) {
    received.push_back(text ? *text : text.error().detail);
  };
};

TEST_F(Channels, PostOverOneConnectionUntilAFailure) {
  channel->Post("/", "{}", kTimeout, receive);
  Reply("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\none");
  EXPECT_EQ(RunToTheEnd(), Texts{"one"});
  channel->Post("/", "{}", kTimeout, receive);
  Reply("HTTP/1.1 503 Unavailable\r\nContent-Length: 3\r\n\r\ntwo");
  EXPECT_EQ(RunToTheEnd(), Texts{"etcd at " + url + ": status 503: two"});
}

TEST_F(Channels, FollowLinesUntilTheServerCloses) {
  channel->Follow("/", "{}", kTimeout, receive);
  Reply("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\na\nb\n\r\n");
  server.Reset();
  EXPECT_EQ(RunToTheEnd(), (Texts{"a", "b", "etcd at " + url + ": it closed the connection"}));
}

TEST_F(Channels, TimeOut) {
  channel->Post("/", "{}", std::chrono::milliseconds(10), receive);
  EXPECT_EQ(RunToTheEnd(), Texts{"etcd at " + url + ": no answer in time"});
}

TEST_F(Channels, CallNothingOnceClosed) {
  channel->Post("/", "{}", kTimeout, receive);
  std::exchange(channel, nullptr)->Close();
  EXPECT_EQ(RunToTheEnd(), Texts());
}

}  // namespace
}  // namespace capfence::fleet
