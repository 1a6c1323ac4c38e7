// The server of api.js, and a secret for it.
#pragma once

#include "tests/guest/broker/name_server.h"

namespace capfence::test {

inline const std::string kKey = "sk-test-Zq81mXw4Rb7TkV2nLp09YdC3";

class ApiTest : public BrokerTest {
 protected:
  // The host comes to trust the server's certificate, as it would a real one. It keeps just one
  // other root, since loading them all is slow under emulation.
  static void SetUpTestSuite() {
    SetUpNames();
    if (api_) return;
    const std::string folder = MakeTemporaryDirectory();
    OutputOf(Script("set -e; cd " + folder + R"(
      openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert \
        -subj /CN=api -addext subjectAltName=DNS:api.test,DNS:example.test 2>/dev/null
      sed /END/q /etc/ssl/certs/ca-certificates.crt | cat - cert >roots; mv roots /etc/ssl/certs/ca-certificates.crt
      git init -q repo; cd repo; echo hello >page; git add page
      git -c user.name=a -c user.email=a@example.test commit -qm first; git update-server-info)"));
    port_ = FreshPort(4);
    api_.emplace(Strings{"node", std::string(CAPFENCE_TESTS_DIR) + "/guest/broker/api.js", folder,
                         kPublicAddress, std::to_string(port_), kKey});
    api_->AwaitOutput("serving");
  }

  void SetUp() override {
    BrokerTest::SetUp();
    capfenced.Post("/v1/secrets", {{"name", "key"}, {"hosts", List({Host()})}, {"value", kKey}})
        .Ok();
  }
  void TearDown() override {
    capfenced.Request("DELETE", "/v1/secrets/key");
    BrokerTest::TearDown();
  }

  static std::string Host() { return fmt::format("api.test:{}", port_); }
  // The script has $port and $url, and `api`, which is curl with the key.
  static Strings WithApi(const std::string& script) {
    return Script(fmt::format(R"(export port={} url=https://{}
      api() {{ curl -sSN -H "Authorization: Bearer $KEY" "$@"; }}; export -f api
      )",
                              port_, Host()) +
                  script);
  }

  NameServer name_server;

 private:
  static inline uint16_t port_ = 0;
  static inline std::optional<Process> api_;
};

}  // namespace capfence::test
