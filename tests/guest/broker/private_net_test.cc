// --private-net, and the broker's listeners across a restart.
#include <fcntl.h>
#include <sched.h>

#include "base/sockets.h"
#include "tests/guest/broker/client.h"

namespace capfence::test {
namespace {

std::string network_file;

// A puppet joins as `capfence exec` does.
Entry Into(const Daemon& daemon, const std::string& sandbox) {
  network_file = daemon.Post(RouteOf(sandbox) + "/launch", {}).Text("network_file");
  return {.before = [] {
    Checked(setns(Fd(open(network_file.c_str(), O_RDONLY)).get(), CLONE_NEWNET), "join a network");
  }};
}

// Serves `text` on port 3000, and then says what it finds there.
Strings DevServer(const std::string& text) {
  return Script("cd; echo " + text +
                " >index.html; busybox httpd -p 3000; echo up; read -r; curl -sS localhost:3000");
}

class PrivateNet : public BrokerTest {};

TEST_F(PrivateNet, TwoAgentsEachServePort3000AndReachOnlyTheirOwn) {
  const Server host(SOCK_STREAM, "127.0.0.1", 3000);
  const Strings options = {"--private-net", "--scratch"};
  Process one = capfenced.StartCli(RunOf(options, DevServer("one")));
  Process other = capfenced.StartCli(RunOf(options, DevServer("other")));
  one.AwaitOutput("up");
  other.AwaitOutput("up");
  EXPECT_EQ(one.Wait().out, "up\none\n");
  EXPECT_EQ(other.Wait().out, "up\nother\n");
  EXPECT_TRUE(host.IsQuiet());
  Await("the namespaces to go",
        [&] { return std::filesystem::is_empty(capfenced.directory() + "/run/networks"); });
}

TEST_F(PrivateNet, LoopbackIsFreeAndTheBrokerIsTheOnlyWayOut) {
  const Server host(SOCK_STREAM, "0.0.0.0");
  const Address outside(kPublicAddress, host.address().port());
  const Address loopback("127.0.0.1", host.address().port());
  capfenced.Create("agent",
                   {{"private_net", true}, {"grants", List({"net:connect=" + kPublicAddress})}});
  Puppet agent(capfenced, "agent", Into(capfenced, "agent"));
  EXPECT_EQ(agent.Try(Dial, SOCK_STREAM, loopback), Unrecorded(ECONNREFUSED));
  agent.Must(Send, agent.Must(Dial, SOCK_STREAM, outside));
  EXPECT_EQ(host.Receive(), kPayload);
  EXPECT_EQ(agent.Try(Probe, outside), Unrecorded(ENETUNREACH));
  EXPECT_EQ(agent.Try(Probe, Address("::1", 9)), kAllowed);
  EXPECT_EQ(agent.Try(Probe, Address("10.0.0.1", 9)), NoCapability("net:connect", "10.0.0.1:9"));
  const Fd of_the_host(socket(AF_INET, SOCK_STREAM, 0));
  EXPECT_EQ(agent.Try(Connect, agent.Pass(of_the_host.get()), loopback),
            NoCapability("net:connect", loopback.Text()));
  EXPECT_EQ(capfenced.Cli({"check", "agent", "net:bind", "0.0.0.0:80"}).status, 0);

  const auto tunnel = [&](const Address& to) {
    const std::string script = R"(exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; printf 'CONNECT )" +
                               to.Text() + R"( HTTP/1.1\r\n\r\n' >&3; head -n 1 <&3)";
    return capfenced.Cli(Concat({"exec", "agent", "--"}, Script(script))).out;
  };
  EXPECT_THAT(tunnel(loopback), HasSubstr("403"));
  EXPECT_TRUE(host.IsQuiet());
  EXPECT_THAT(tunnel(outside), HasSubstr("200"));
}

TEST_F(PrivateNet, AChildSharesTheNamespaceButNotItsParentsServers) {
  capfenced.Create("agent", {{"private_net", true}});
  Agent parent(capfenced, "agent");
  EXPECT_EQ(parent.TryCreate("child", {{"private_net", true}}).Code(), "forbidden");
  parent.TryCreate("child").Ok();
  Puppet child(capfenced, "agent/child", Into(capfenced, "agent/child"));
  EXPECT_EQ(child.Try(Probe, Address("127.0.0.1", 9)), NoCapability("net:connect", "127.0.0.1:9"));
  EXPECT_EQ(child.Try(Dial, SOCK_STREAM, ProxyOf("agent/child")), kAllowed);
}

TEST(BrokerRestart, ItsPortIsNoWayOutWhileTheDaemonIsDownAndAllListenersComeBack) {
  Daemon daemon;
  daemon.Create("shared", {{"grants", List({"net:connect=example.test"})}});
  daemon.Create("private", {{"private_net", true}});
  const std::string path = MakeTemporaryDirectory() + "/v.sock";
  daemon.Post("/v1/sandboxes/shared/vsock", {{"path", path}, {"uid", 0}, {"gid", 0}}).Ok();
  const Address proxy(
      "127.0.0.1",
      static_cast<uint16_t>(daemon.Post("/v1/sandboxes/shared/launch", {}).Number("proxy_port")));
  EXPECT_LT(proxy.port(), 32768) << "a client could be given it while the daemon is down";
  Agent shared(daemon, "shared");
  Puppet secluded(daemon, "private", Into(daemon, "private"));
  EXPECT_EQ(shared.Try(Dial, SOCK_STREAM, proxy), kAllowed);
  daemon.Stop(SIGKILL);
  {
    const Fd squatter = Checked(ListenOnLoopback(proxy.port()));
    EXPECT_EQ(shared.Call(Dial, SOCK_STREAM, proxy), -EPERM);
    daemon.Start();
    EXPECT_EQ(shared.Call(Dial, SOCK_STREAM, proxy), -EPERM);
    EXPECT_TRUE(IsQuiet(squatter.get()));
  }
  Await("the daemon to take its port back",
        [&] { return shared.Call(Dial, SOCK_STREAM, proxy) >= 0; });
  daemon.TakeRecords();
  EXPECT_EQ(secluded.Try(Dial, SOCK_STREAM, proxy), kAllowed);
  const Fd client = shared.Take(shared.Must(Dial, SOCK_STREAM, proxy));
  Say(client, "CONNECT other.test:1 HTTP/1.1\r\n\r\n");
  EXPECT_EQ(ReadReply(client).body.Text("reason"), "no_capability");
  EXPECT_EQ(shared.Try(DialPath, path + "_7440").substr(0, 2), kAllowed);
}

}  // namespace
}  // namespace capfence::test
