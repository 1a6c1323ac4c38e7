// A real broker on one thread, and a real controller that answers it on another. There are no
// hooks, so a test hands each connection over as the daemon would.
#pragma once

#include <gmock/gmock.h>

#include <mutex>
#include <thread>

#include "broker/server.h"
#include "broker/session.h"
#include "tests/unit/broker/peer.h"
#include "tests/unit/controller/native_host.h"

namespace capfence::broker {

inline const std::string kKey = "sk-test-Zq81mXw4Rb7TkV2nLp09YdC3";
inline const std::string kEstablished = "HTTP/1.1 200 Connection established\r\n\r\n";
// It ends in the table of net:http.
inline const std::string kBrokerPolicy =
    "[classes.'net:connect']\nallow = ['*', '127.0.0.0/24', '[::1]']\n"
    "[classes.'secret:use']\nallow = ['*']\n[classes.'net:http']\nallow = ['*']\n";

// A name under .test leads to 127.0.0.1, but for these. absent.test leads nowhere, inner.test to an
// address that the policy keeps names from, and twice.test first to an address with no server.
class BrokerRig : public ::testing::Test {
 protected:
  struct Pair {
    Peer client;
    Peer server;
  };

  BrokerRig();
  void TearDown() override;

  // For all that reads or changes the host.
  template <typename Work>
  auto WithHost(Work work) {
    const std::lock_guard lock(mutex_);
    return work(host_);
  }
  CapabilityId Mint(const Texts& scopes, Class cls = Class::kNetConnect);
  void Revoke(CapabilityId id);
  // A secret named "key", for api.test at the site's port.
  void AddSecret();
  std::string Placeholder(std::string_view holder = "agent");
  // The records since the last call, as "ERRNO REASON CLASS OBJECT".
  Texts Denials();
  // The names that have been resolved since the last call.
  static Texts Resolved();

  std::string At(std::string_view host) const { return fmt::format("{}:{}", host, site.port()); }
  // The first of these starts the broker.
  Peer Hand(Connection connection);
  Peer CallProxy() { return Hand({}); }
  Peer Call(std::string_view host) { return Hand({.destination = At(host)}); }
  // The broker ends the client's TLS, and starts its own with the site.
  Pair OpenTls(const std::string& application = "http/1.1");
  std::string AuthorityFile();

  void StopDaemon();
  void StartNextDaemon();

  Listener site;
  const Authority real_authority = Must(Authority::Make("the real one"));
  std::string sandbox = "agent";  // The one whose connections are handed over.
  Settings settings{.maps = 1};
  Timeouts timeouts;

 private:
  void StartBroker();
  void Attach(Fd socket);
  void OnDaemonThread(const std::function<void()>& work);

  std::mutex mutex_;
  NativeHost host_;
  SandboxId family_ = 0;
  size_t records_taken_ = 0;
  Listener port_;
  asio::io_context io_;
  std::shared_ptr<Channel> channel_;
  std::thread daemon_thread_, broker_thread_;
  std::optional<Server> broker_;
};

// A request for api.test at `port`. Each of `fields` ends in CR LF.
std::string RequestTo(uint16_t port, std::string_view method_and_path,
                      std::string_view fields = "");
std::string ReplyWith(std::string_view body, std::string_view fields = "");

}  // namespace capfence::broker
