// A client of the broker, spelt out, and the names that the guest resolves.
#pragma once

#include <array>

#include "base/files.h"
#include "tests/guest/agents/agent.h"

namespace capfence::test {

// The ranges for examples count as internal. This is on the loopback of a guest with no network.
inline const std::string kPublicAddress = "11.0.0.5";
inline const std::string kEstablished = "HTTP/1.1 200 Connection established\r\n\r\n";

inline std::string ConnectRules(std::string_view allow, std::string_view more = "") {
  return fmt::format(
      "[classes.'secret:use']\nallow = ['*']\n[classes.'net:http']\nallow = ['*']\n"
      "[classes.'net:bind']\nallow = ['0.0.0.0/0']\n[classes.'net:connect']\nallow = [{}]\n{}\n",
      allow, more);
}

inline void Say(const Fd& connection, std::string_view bytes) {
  Checked(send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), "send");
}

// Up to the end, or to a reset.
inline std::string HearAll(const Fd& connection) {
  std::string all;
  std::array<char, 4096> block{};
  while (true) {
    AwaitReadable(connection.get(), "the end of a connection");
    const ssize_t got = recv(connection.get(), block.data(), block.size(), 0);
    if (got <= 0) return all;
    all.append(block.data(), static_cast<size_t>(got));
  }
}

inline void SetUpNames() {
  // As a route, so that it is none of the host's own addresses.
  OutputOf({"ip", "route", "replace", "local", kPublicAddress, "dev", "lo"});
  for (const char* file : {"/etc/hosts", "/etc/resolv.conf"}) std::filesystem::remove(file);
  WriteFile("/etc/resolv.conf", "nameserver 127.0.0.53\n");
  WriteFile(
      "/etc/hosts",
      fmt::format("127.0.0.1 localhost\n{} example.test api.example.test deep.er.example.test\n"
                  "127.0.0.2 inner.example.test\n",
                  kPublicAddress));
}

// The one that serves this family. The shared one has 0.
inline pid_t BrokerOf(const Daemon& daemon, uint64_t family) {
  return std::stoi(OutputOf({"pgrep", "-n", "-P", std::to_string(daemon.process().pid()), "-f",
                             fmt::format("capfence-broker proxy .* {} [0-9]+$", family)}));
}

class BrokerTest : public GuestTest {
 protected:
  static void SetUpTestSuite() { SetUpNames(); }

  void SetUp() override {
    GuestTest::SetUp();
    capfenced.Apply(ConnectRules("'0.0.0.0/0', '*'"));
  }

  Address ProxyOf(const std::string& sandbox) {
    const Json launch = capfenced.Post(RouteOf(sandbox) + "/launch", {}).Ok();
    return Address("127.0.0.1", static_cast<uint16_t>(launch.Number("proxy_port")));
  }

  // As "ERRNO REASON OBJECT CAPABILITY" for each.
  Strings Denials() {
    Strings lines;
    for (const Json& record : capfenced.TakeRecords("denied")) {
      lines.push_back(fmt::format("{} {} {} {}", record.Text("errno"), record.Text("reason"),
                                  record.Text("object"),
                                  record.Has("capability") ? record.Text("capability") : "-"));
    }
    return lines;
  }
};

}  // namespace capfence::test
