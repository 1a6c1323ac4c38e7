// Tunnels beside tinyproxy's, and requests with a secret beside direct ones. The same client and
// server are at the ends of each. docs/internals/performance.md has the method.
#include <thread>

#include "tests/bench/benchmarks.h"
#include "tests/bench/native.h"
#include "tests/bench/peers/probes.h"
#include "tests/guest/harness/defaults.h"
#include "tests/guest/harness/puppet.h"
#include "tests/unit/broker/peer.h"

namespace capfence::test {
namespace {

using broker::Listener;
using broker::Peer;

constexpr size_t kBlock = size_t{256} << 10;
constexpr size_t kDownload = size_t{64} << 20;
constexpr int kRounds = 101;
constexpr const char* kHost = "api.test";
constexpr const char* kKey = "sk-test-Zq81mXw4Rb7TkV2nLp09YdC3";

// How a client reaches a port of the host.
struct Way {
  uint16_t port = 0;
  uint16_t proxy = 0;  // Or 0.
};

// The client has the name's address already.
Fd Open(Way way) {
  Fd connection = ConnectTo(Address("127.0.0.1", way.proxy != 0 ? way.proxy : way.port));
  if (way.proxy == 0) return connection;
  const std::string request =
      fmt::format("CONNECT {0}:{1} HTTP/1.1\r\nHost: {0}:{1}\r\n\r\n", kHost, way.port);
  Checked(write(connection.get(), request.data(), request.size()), "ask the proxy");
  std::string reply;
  while (!reply.ends_with("\r\n\r\n")) reply += ReceiveFrom(connection.get());
  if (reply.find(" 200 ") == std::string::npos) throw std::runtime_error(reply);
  return connection;
}

// From the connect until `bytes` have come in answer to a ClientHello.
long TimeTunnel(Way way, size_t bytes, int rounds) {
  const std::string hello = broker::ClientHello(kHost);
  std::string block(kBlock, '\0');
  Samples samples;
  for (int i = 0; i < rounds; ++i) {
    usleep(5000);  // So that no round is timed with the tail of another.
    const BootTime start = BootNow();
    const Fd connection = Open(way);
    Checked(write(connection.get(), hello.data(), hello.size()), "say hello");
    for (size_t got = 0; got < bytes;) {
      const int more = Checked(read(connection.get(), block.data(), block.size()), "download");
      if (more == 0) throw std::runtime_error("the download was cut short");
      got += more;
    }
    samples.Add(BootNow() - start);
  }
  return static_cast<long>(samples.Percentile(50));
}

long TimeRequests(Way way, const std::string& roots, const std::string& key) {
  const std::string body(1024, 'q');
  const std::string request = fmt::format(
      "POST /v1/messages HTTP/1.1\r\nHost: {}:{}\r\nUser-Agent: bench\r\nAccept: "
      "*/*\r\nAuthorization: Bearer {}\r\n"
      "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
      kHost, way.port, key, body.size(), body);
  Peer client(Open(way));
  if (!client.ConnectTls(kHost, roots, {"http/1.1"}))
    throw std::runtime_error("the handshake failed");
  Samples samples;
  for (int i = 0; i < 2 * kRounds; ++i) {
    const BootTime start = BootNow();
    client.Say(request);
    if (client.HearReply().head.status != 200) throw std::runtime_error("the key did not arrive");
    samples.Add(BootNow() - start);
  }
  return static_cast<long>(samples.Percentile(50));
}

void ServeBytes(const Listener& listener, size_t bytes) {
  std::string block(std::min(bytes, kBlock), 'x');
  std::string hello(4096, '\0');
  while (true) {
    const Fd connection = listener.Accept();
    if (read(connection.get(), hello.data(), hello.size()) <= 0) continue;
    for (size_t sent = 0; sent < bytes; sent += block.size())
      send(connection.get(), block.data(), block.size(), MSG_NOSIGNAL);
  }
}

void ServeRequests(const Listener& listener, const Authority& authority) {
  const std::string rest = " OK\r\nContent-Type: application/json\r\nContent-Length: 1024\r\n\r\n" +
                           std::string(1024, 'a');
  while (true) {
    Peer server(listener.Accept());
    server.AcceptTls(authority, kHost, "http/1.1");
    for (int i = 0; i < 2 * kRounds; ++i)
      server.Say((server.HearRequest().Field("Authorization").ends_with(kKey) ? "HTTP/1.1 200"
                                                                              : "HTTP/1.1 401") +
                 rest);
  }
}

}  // namespace

void CompareBrokers() {
  const std::string folder = MakeTemporaryDirectory();
  const Authority authority = Checked(Authority::Make("the server's"));
  const std::string roots = folder + "/roots.pem";
  WriteFile(roots, authority.CertificatePem());
  setenv("SSL_CERT_FILE", roots.c_str(), 1);
  unlink("/etc/hosts");
  WriteFile("/etc/hosts", fmt::format("127.0.0.1 {}\n", kHost));
  const Listener one_byte, download, api;
  const uint16_t tinyproxy = FreshPort();
  WriteFile(folder + "/conf",
            fmt::format("Port {}\nListen 127.0.0.1\nLogLevel Critical\n", tinyproxy));
  const Process peer({"tinyproxy", "-d", "-c", folder + "/conf"});

  Daemon daemon;
  daemon.Apply(
      "[classes.'net:connect']\nallow = ['*', '127.0.0.1']\n[classes.'secret:use']\nallow = "
      "['*']\n");
  daemon
      .Post("/v1/secrets", {{"name", "key"},
                            {"hosts", List({fmt::format("{}:{}", kHost, api.port())})},
                            {"value", kKey}})
      .Ok();
  daemon.Create("agent", {{"secrets", List({"key"})}, {"grants", List({"net:connect=api.test"})}});
  const Json launch = daemon.Post("/v1/sandboxes/agent/launch", {}).Ok();
  const auto proxy = static_cast<uint16_t>(launch.Number("proxy_port"));
  Puppet agent(daemon, "agent");

  const pid_t servers = Checked(fork(), "start the servers");
  if (servers == 0) {
    const std::jthread first(ServeBytes, std::cref(one_byte), 1);
    const std::jthread second(ServeBytes, std::cref(download), kDownload);
    ServeRequests(api, authority);
  }
  const auto tunnels = [&](const char* work, uint16_t port, size_t bytes, int rounds) {
    const auto print = [&](const char* system, long time) {
      PrintFigure(work, system, static_cast<double>(time));
    };
    print("direct", TimeTunnel({port}, bytes, rounds));
    print("tinyproxy", TimeTunnel({port, tinyproxy}, bytes, rounds));
    print("proxy", agent.Must(TimeTunnel, Way{port, proxy}, bytes, rounds));
    print("name", agent.Must(TimeTunnel, Way{port}, bytes, rounds));
  };
  tunnels("first_byte", one_byte.port(), 1, kRounds);
  tunnels("download", download.port(), kDownload, 3);
  PrintFigure("request", "direct", static_cast<double>(TimeRequests({api.port()}, roots, kKey)));
  PrintFigure("request", "secret",
              agent.Must(TimeRequests, Way{api.port()}, launch.Text("trust_dir") + "/authority.pem",
                         std::string(launch["placeholders"].at("KEY").as_string())));
  kill(servers, SIGKILL);
  AwaitExit(servers);
}

}  // namespace capfence::test
