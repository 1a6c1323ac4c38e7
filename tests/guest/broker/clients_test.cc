// Real clients, which find the proxy by the variables that `run` sets.
#include "tests/guest/broker/client.h"

namespace capfence::test {
namespace {

class ProxyClients : public BrokerTest {};

TEST_F(ProxyClients, CurlGitAndPipWorkWithOneNameGranted) {
  const std::string folder = MakeTemporaryDirectory();
  const uint16_t port = FreshPort(2);
  const Process site({"/usr/bin/python3", std::string(CAPFENCE_BROKER_TESTS) + "/site.py", folder,
                      kPublicAddress, std::to_string(port), std::to_string(port + 1)});
  site.AwaitOutput("serving");
  const std::string script = fmt::format(R"(
    set -e; cd; plain=http://api.example.test:{0} secure=https://api.example.test:{1}
    curl -sS $plain/page $plain/page
    curl -sS --cacert {2}/cert $secure/page
    curl -sS --proxy socks5h://${{http_proxy#http://}} $plain/page
    git -c http.sslCAInfo={2}/cert clone -q $secure/source/.git && cat source/page
    /usr/bin/python3 -m pip -q --isolated download --disable-pip-version-check --trusted-host api.example.test \
      --index-url $plain/simple tiny
    ls *.whl
    curl -s -o /dev/null -w '%{{http_code}} %header{{capfence-reason}}\n' http://example.test:{0}/page)",
                                         port, port + 1, folder);
  const Finished finished = capfenced.Cli(RunOf(
      {"--scratch", "--ro", folder + "/cert", "--connect", "api.example.test"}, Script(script)));
  EXPECT_EQ(finished.out,
            "hello\nhello\nhello\nhello\nhello\ntiny-1-py3-none-any.whl\n403 no_capability\n")
      << finished.err;
  EXPECT_THAT(Denials(),
              ::testing::Contains(fmt::format("EPERM no_capability example.test:{} -", port)));
}

TEST_F(ProxyClients, TheVariablesAreSetOnlyWhereANameIsHeld) {
  const Strings show = {"sh", "-c", "echo $HTTPS_PROXY"};
  EXPECT_EQ(capfenced.Cli(RunOf({"--connect", "127.0.0.1"}, show)).out, "\n");
  EXPECT_THAT(capfenced.Cli(RunOf({"--connect", "example.test"}, show)).out,
              ::testing::StartsWith("http://127.0.0.1:"));
}

}  // namespace
}  // namespace capfence::test
