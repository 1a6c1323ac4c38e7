// Programs as people have them, with names and secrets.
#include "tests/guest/broker/api.h"

namespace capfence::test {
namespace {

class RealClients : public ApiTest {
 protected:
  // Its output has KEY for the placeholder. `clients` is the folder of the test's own programs.
  std::string Run(const std::string& script, const Strings& grants = {"--secret", "key"}) {
    const Finished finished =
        capfenced.Cli(RunOf(Concat({"--scratch", "--ro", CAPFENCE_BROKER_CLIENTS}, grants),
                            WithApi("cd; clients=" CAPFENCE_BROKER_CLIENTS "\n(" + script +
                                    "\n) | sed \"s/${KEY:-KEY}/KEY/\"")));
    EXPECT_THAT(finished.out + finished.err, Not(HasSubstr(kKey)));
    std::cerr << finished.err;
    return finished.out;
  }
};

const std::string kNoProxy = "unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY\n";

TEST_F(RealClients, ThoseThatKnowNoProxyReachAName) {
  EXPECT_EQ(Run(kNoProxy + R"sh(
    plain=http://api.test:$((port + 1))
    node -e "fetch('$plain').then(r => r.text()).then(t => process.stdout.write(t))"
    $clients/get $plain
    busybox wget -qO- $plain
    ssh -v -F none -p $((port + 2)) api.test 2>&1 | grep -o 'version hello'
    psql -w -h api.test -p $((port + 3)) -U me 2>&1 | grep -o 'FATAL: *hello')sh",
                {"--connect", "api.test"}),
            "hello\nhello\nhello\nversion hello\nFATAL:  hello\n");
}

TEST_F(RealClients, LocalhostIsLoopbackBesideAName) {
  const Server local(SOCK_STREAM, "127.0.0.1");
  const std::string port = std::to_string(local.address().port());
  for (const std::string host : {"127.0.0.1:", "localhost:"}) {
    Process curl = capfenced.StartCli(RunOf({"--connect", host + port, "--connect", "api.test"},
                                            {"curl", "http://localhost:" + port}));
    EXPECT_THAT(local.Receive(), HasSubstr("Host: localhost:" + port));
  }
}

TEST_F(RealClients, CurlAndGitUseASecret) {
  const std::string script = R"sh(
    api $url; api --http1.1 $url $url
    head -c 500000 /dev/zero >large; api -T large $url/; api --http1.1 -T - $url/ <large
    git clone -q https://me:$KEY@${url#https://}/repo/.git clone && cat clone/page; rm -rf clone
    curl -sS $url
  )sh";
  const std::string expected =
      "2.0 0 KEY\n1.1 0 KEY\n1.1 0 KEY\n2.0 500000 KEY\n1.1 500000 KEY\nhello\nno key\n";
  EXPECT_EQ(Run(script), expected);
  EXPECT_EQ(Run(kNoProxy + script), expected);
}

TEST_F(RealClients, SoDoesPythonWithWebSocketAndGrpc) {
  EXPECT_EQ(Run("/usr/bin/python3 $clients/get.py $url"),
            "1.1 2 KEY\n1.1 0 KEY\n2.0 0 KEY\nws 1000 KEY\ngrpc KEY\n");
}

TEST_F(RealClients, SoDoNodeAndGo) {
  EXPECT_EQ(Run(R"sh(
    node -e "fetch('$url', {headers: {authorization: 'Bearer $KEY'}}).then(r => r.text()).then(t => process.stdout.write(t))"
    $clients/get $url)sh"),
            "1.1 0 KEY\n2.0 0 KEY\n");
}

TEST_F(RealClients, SoDoesAJvm) {
  EXPECT_EQ(Run("java -XX:TieredStopAtLevel=1 -cp $clients Get $url"), "2.0 0 KEY\n");
}

}  // namespace
}  // namespace capfence::test
