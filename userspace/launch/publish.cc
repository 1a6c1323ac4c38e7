#include "launch/publish.h"

#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include <cerrno>
#include <cstring>
#include "base/files.h"
#include "base/sockets.h"
#include "launch/inheritance.h"
#include "launch/relay.h"

namespace capfence::launch {
namespace {

template <typename Address>
Fd ConnectTo(int family, const Address& address) {
  Fd connection(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0)
    connection.Reset();
  return connection;
}

// A server that listens on "localhost" may have either address.
void Forward(const Fd& client, uint16_t port) {
  Fd server = ConnectTo(AF_INET, sockaddr_in{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}});
  if (!server)
    server = ConnectTo(AF_INET6, sockaddr_in6{AF_INET6, htons(port), 0, in6addr_loopback});
  if (server) Relay(client.get(), server.get());
}

// While the sandbox may not accept, it asks now and then, since it may be granted that again.
[[noreturn]] void Accept(int listener, uint16_t port) {
  constexpr int kMostConnections = 512;
  static std::atomic<int> open = 0;
  while (true) {
    Fd client(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    if (!client) std::this_thread::sleep_for(std::chrono::seconds(1));
    if (!client || open >= kMostConnections) continue;
    ++open;
    std::thread([client = std::move(client), port] {
      Forward(client, port);
      --open;
    }).detach();
  }
}

}  // namespace

Result<Publisher> Publisher::Listen(const std::vector<PublishedPort>& ports) {
  Publisher publisher;
  if (ports.empty()) return publisher;
  CF_ASSIGN(const std::string command_line, ReadFile("/proc/self/cmdline"));
  publisher.command_line_bytes_ = command_line.size();
  for (const PublishedPort& port : ports) {
    CF_ASSIGN(Fd listener, ListenOnLoopback(port.on_host));
    publisher.listeners_.push_back({std::move(listener), port.inside});
  }
  return publisher;
}

std::vector<int> Publisher::descriptors() const {
  std::vector<int> fds(listeners_.size());
  std::ranges::transform(listeners_, fds.begin(),
                         [](const Listener& one) { return one.socket.get(); });
  std::ranges::sort(fds);
  return fds;
}

void Publisher::Serve() const {
  setsid();  // Ctrl-C is for the command.
  prctl(PR_SET_NAME, "capfence-relay");
  if (!CloseAllBut(descriptors())) _exit(1);
  for (const Listener& listener : listeners_)
    std::thread(Accept, listener.socket.get(), listener.inside).detach();
  while (true) pause();
}

// It forks twice, so that the command has no child that it did not start.
Result<> Publisher::Start() {
  if (listeners_.empty()) return {};
  const pid_t child = fork();
  if (child == 0) {
    // The sandbox could read our arguments in /proc, and --env may have a secret's value.
    const size_t name = std::strlen(program_invocation_name);
    std::memset(program_invocation_name + name, 0, command_line_bytes_ - name);
    const pid_t relay = fork();
    if (relay == 0) Serve();
    _exit(relay > 0 ? 0 : 1);
  }
  int status = 0;
  if (child < 0 || (waitpid(child, &status, 0) == child && status != 0))
    return Fail(Code::kSystem, "cannot start the relay of --publish");
  listeners_.clear();
  return {};
}

}  // namespace capfence::launch
