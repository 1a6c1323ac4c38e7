#include "client/client.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <filesystem>
#include <thread>

#include "base/fd.h"
#include "base/files.h"

namespace capfence {
namespace {

using testing::HasSubstr;

class ClientTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(run_dir.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(run_dir); }

  // Reads only the start of one request, sends `bytes` and hangs up.
  std::jthread AnswerOnce(std::string bytes) {
    Fd listener(socket(AF_UNIX, SOCK_STREAM, 0));
    sockaddr_un address{.sun_family = AF_UNIX};
    (run_dir + "/admin.sock").copy(address.sun_path, sizeof(address.sun_path) - 1);
    EXPECT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
    EXPECT_EQ(listen(listener.get(), 1), 0);
    return std::jthread([listener = std::move(listener), bytes = std::move(bytes)] {
      const Fd peer(accept(listener.get(), nullptr, nullptr));
      char start[512];
      EXPECT_GT(read(peer.get(), start, sizeof(start)), 0);
      EXPECT_TRUE(WriteAll(peer.get(), "the client", bytes));
    });
  }

  static std::string Reply(int status, const std::string& body) {
    return fmt::format("HTTP/1.1 {} X\r\nContent-Length: {}\r\n\r\n{}", status, body.size(), body);
  }

  std::string run_dir = testing::TempDir() + "capfence-client-XXXXXX";
};

TEST(TargetTest, EncodesWhatIsAdded) {
  EXPECT_EQ(
      Target("/v1").Segment("a/b \xff").Query("x", "").Query("y", "&=").Query("z", "1").text(),
      "/v1/a%2Fb%20%FF?y=%26%3D&z=1");
}

TEST_F(ClientTest, NoDaemonNamesTheSocket) {
  const Error error = Client(run_dir).Get(Target("/")).error();
  EXPECT_EQ(error.code, Code::kNoDaemon);
  EXPECT_THAT(error.detail, HasSubstr(run_dir + "/admin.sock"));
}

TEST_F(ClientTest, ReadsALargeReply) {
  const std::string text(20 << 20, 'x');
  const std::jthread server = AnswerOnce(Reply(200, R"({"text":")" + text + "\"}"));
  EXPECT_EQ(StringAt(Client(run_dir).Get(Target("/")).value(), "text").size(), text.size());
}

TEST_F(ClientTest, ARefusalBeforeTheEndOfTheRequestKeepsItsType) {
  const std::jthread server =
      AnswerOnce(Reply(422, R"({"status":422,"code":"limit","detail":"too large","most":2})"));
  boost::json::object request;
  request["text"] = std::string(8 << 20, 'x');
  const Error error = Client(run_dir).Post(Target("/"), request).error();
  EXPECT_EQ(error.code, Code::kLimit);
  EXPECT_EQ(error.detail, "too large");
  ASSERT_EQ(error.facts.size(), 1);
  EXPECT_EQ(error.facts[0].name, "most");
}

TEST_F(ClientTest, HalfAReplyIsNoDaemon) {
  const std::jthread server = AnswerOnce("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}");
  EXPECT_EQ(Client(run_dir).Get(Target("/")).error().code, Code::kNoDaemon);
}

}  // namespace
}  // namespace capfence
