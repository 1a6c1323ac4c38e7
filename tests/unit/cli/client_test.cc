#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <boost/json/serialize.hpp>
#include <climits>
#include <filesystem>
#include <thread>

#include "base/fd.h"
#include "base/files.h"
#include "client/call.h"
#include "protocol/policy.h"
#include "protocol/sandboxes.h"
#include "protocol/status.h"
#include "tests/unit/cli/inside.h"

namespace capfence {
namespace {

using std::chrono::milliseconds;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

class ClientTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(run_dir.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(run_dir); }

  Fd Listen(const std::string& name, int backlog = 1) {
    Fd listener(socket(AF_UNIX, SOCK_STREAM, 0));
    sockaddr_un address{.sun_family = AF_UNIX};
    (run_dir + "/" + name).copy(address.sun_path, sizeof(address.sun_path) - 1);
    EXPECT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
    EXPECT_EQ(listen(listener.get(), backlog), 0);
    return listener;
  }

  // For each of `replies`: reads only the start of one request, sends the reply and hangs up.
  std::jthread Serve(const std::string& name, std::vector<std::string> replies) {
    return std::jthread([this, listener = Listen(name), replies = std::move(replies)] {
      for (const std::string& bytes : replies) {
        const Fd peer(accept(listener.get(), nullptr, nullptr));
        char start[512] = {};
        EXPECT_GT(read(peer.get(), start, sizeof(start) - 1), 0);
        requests.emplace_back(start);
        EXPECT_TRUE(WriteAll(peer.get(), "the client", bytes));
      }
    });
  }

  std::jthread ServeOnce(std::string bytes) { return Serve("admin.sock", {std::move(bytes)}); }

  v1::Options Here() const { return v1::Options().RunDir(run_dir); }

  static std::string Response(int status, const std::string& body) {
    return fmt::format("HTTP/1.1 {} X\r\nContent-Length: {}\r\n\r\n{}", status, body.size(), body);
  }

  std::string run_dir = testing::TempDir() + "capfence-client-XXXXXX";
  std::vector<std::string> requests;  // The start of each. Read it after the server has ended.
};

TEST_F(ClientTest, EncodesTargetsAndBodies) {
  std::jthread server = Serve("admin.sock", std::vector(3, Response(200, "{}")));
  const v1::Client client(Here());
  EXPECT_TRUE(client.GetSandbox("a/b \xff"));
  v1::AuditQuery query;
  query.Set("x", std::string());
  query.Set("y", std::string("&="));
  query.Set("z", uint64_t{1});
  EXPECT_TRUE(client.ReadAudit(query));
  v1::NewSandbox sandbox;
  sandbox.Set("a", true);
  sandbox.Set("b", UINT64_MAX);
  sandbox.Set("c", std::string("text"));
  sandbox.Set("d", v1::Strings{"x", "y"});
  EXPECT_TRUE(client.CreateSandbox(sandbox));
  server.join();
  EXPECT_THAT(
      requests,
      ElementsAre(StartsWith("GET /v1/sandboxes/a%2Fb%20%FF "),
                  StartsWith("GET /v1/audit?y=%26%3D&z=1 "),
                  EndsWith(R"({"a":true,"b":18446744073709551615,"c":"text","d":["x","y"]})")));
}

TEST_F(ClientTest, NoDaemonNamesTheSocket) {
  const Error error = Call(v1::Client(Here()), protocol::kGetStatus).error();
  EXPECT_EQ(error.code, Code::kNoDaemon);
  EXPECT_THAT(error.detail, HasSubstr(run_dir + "/admin.sock"));
}

TEST_F(ClientTest, ReadsALargeReply) {
  const std::string text(20 << 20, 'x');
  const std::jthread server = ServeOnce(Response(200, R"({"text":")" + text + "\"}"));
  EXPECT_EQ(Call(v1::Client(Here()), protocol::kGetEpoch, {"1"}).value().text.size(), text.size());
}

TEST_F(ClientTest, ARefusalBeforeTheEndOfTheRequestKeepsItsType) {
  const std::jthread server =
      ServeOnce(Response(422, R"({"status":422,"code":"limit","detail":"too large","most":2})"));
  const protocol::PublishRequest request{{std::string(8 << 20, 'x')}};
  const Error error = Call(v1::Client(Here()), protocol::kPublish, request).error();
  EXPECT_EQ(error.code, Code::kLimit);
  EXPECT_EQ(error.detail, "too large");
  ASSERT_EQ(error.facts.size(), 1);
  EXPECT_EQ(error.facts[0].name, "most");
}

TEST_F(ClientTest, HalfAReplyIsNoDaemon) {
  const std::jthread server = ServeOnce("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}");
  EXPECT_EQ(Call(v1::Client(Here()), protocol::kGetStatus).error().code, Code::kNoDaemon);
}

TEST_F(ClientTest, InsideItWaitsOutTheRateLimitOfAgentSock) {
  const std::string limited = Response(429, R"({"code":"rate_limited","retryable":true})");
  const std::jthread server =
      Serve("agent.sock", {limited, limited, Response(200, R"({"fence":7})")});
  const PretendInside inside(2);
  EXPECT_EQ(v1::Client(Here().Patience(std::chrono::hours(1))).GetStatus()->fence(), 7);
}

TEST_F(ClientTest, PatienceEndsWithRateLimited) {
  const PretendInside inside(INT_MAX);
  const v1::Error error = v1::Client(Here().Patience(milliseconds(50))).GetStatus().error();
  EXPECT_EQ(error.code(), v1::code::kRateLimited);
  EXPECT_TRUE(error.retryable());
}

TEST_F(ClientTest, ASilentDaemonTimesOut) {
  const Fd listener = Listen("other.sock", 0);
  const v1::Client client(Here().Socket(run_dir + "/other.sock").Timeout(milliseconds(1)));
  // The first fills the backlog and waits for a reply. The second waits to connect.
  for (int i = 0; i < 2; ++i) {
    const v1::Error error = client.GetStatus().error();
    EXPECT_EQ(error.code(), v1::code::kNoDaemon);
    EXPECT_THAT(error.detail(), HasSubstr("timed out"));
  }
}

TEST_F(ClientTest, CodesAndFieldsOfALaterDaemonGetThrough) {
  const std::jthread server =
      Serve("admin.sock", {Response(409, R"({"code":"novel","retryable":true,"wait":3})"),
                           Response(200, R"({"sandboxes":[{"name":"a","colour":"red"}]})")});
  const v1::Client client(Here());
  const v1::Error error = client.GetStatus().error();
  EXPECT_EQ(error.code(), "novel");
  EXPECT_TRUE(error.retryable());
  EXPECT_EQ(error.Number("wait"), 3);
  EXPECT_EQ(error.token_epoch(), std::nullopt);
  const v1::Sandbox sandbox = client.ListSandboxes()->sandboxes().at(0);
  EXPECT_EQ(sandbox.Text("colour"), "red");
  EXPECT_EQ(sandbox.ToJson(), R"({"name":"a","colour":"red"})");
}

TEST_F(ClientTest, ACallGivesTheTypedReplyAndTheJsonAsItCame) {
  const std::string body = R"({"novel":1,"sandboxes":[{"colour":"red","name":"a"}]})";
  const std::jthread server = ServeOnce(Response(200, body));
  const auto reply = Call(v1::Client(Here()), protocol::kListSandboxes).value();
  EXPECT_EQ(reply.sandboxes.at(0).name, "a");
  EXPECT_EQ(boost::json::serialize(reply.json), body);
}

TEST_F(ClientTest, NothingCanAddAHeader) {
  const v1::Client client(Here());
  EXPECT_TRUE(client.RotateKey(v1::IdempotencyKey("a\r\nX: y")).FailedWith("bad_request"));
  EXPECT_TRUE(client.Fetch("/ HTTP/1.1\r\nX: y").FailedWith("bad_request"));
}

}  // namespace
}  // namespace capfence
