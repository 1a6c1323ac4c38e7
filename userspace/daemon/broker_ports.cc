#include "daemon/broker_ports.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <cstring>

#include "base/sockets.h"
#include "graph/family.h"

namespace capfence {
namespace {

constexpr uint16_t kFirstProxyPort = 7440;
constexpr uint16_t kProxyPorts = 64;

// It takes every address of loopback, since each socket's queries go to another. With UDP_GRO, one
// send is one datagram, however many segments it asks for.
Result<Fd> BindForLookups(uint16_t port) {
  const sockaddr_in address{AF_INET, htons(port)};
  Fd bound(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const auto set = [&](int level, int name, int value) {
    return setsockopt(bound.get(), level, name, &value, sizeof(value)) == 0;
  };
  if (!bound || !set(SOL_SOCKET, SO_BINDTOIFINDEX, 1) || !set(IPPROTO_IP, IP_PKTINFO, 1) ||
      !set(IPPROTO_UDP, UDP_GRO, 1) || !set(SOL_SOCKET, SO_RCVBUFFORCE, 4 << 20) ||
      bind(bound.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    return FailErrno("listen on UDP port {} of loopback", port);
  }
  return bound;
}

// A datagram's two ends, as recvmsg gives them and sendmsg takes them.
struct DatagramEnds {
  msghdr MessageOf(iovec& data) {
    return {&client, sizeof(client), &data, 1, control.data(), control.size()};
  }

  sockaddr_in client{};
  alignas(
      cmsghdr) std::array<char, CMSG_SPACE(sizeof(in_pktinfo)) + CMSG_SPACE(sizeof(int))> control{};
};

void TakeQuery(int socket, const std::shared_ptr<Fd>& for_replies, const Fd& diagnostics,
               const Callers& callers, Brokers& brokers) {
  std::array<char, 1232> bytes;  // The most that a resolver sends.
  iovec data{bytes.data(), bytes.size()};
  DatagramEnds ends;
  msghdr message = ends.MessageOf(data);
  const ssize_t got = recvmsg(socket, &message, MSG_DONTWAIT);
  const cmsghdr* header = got >= 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (header == nullptr || header->cmsg_level != IPPROTO_IP || (message.msg_flags & MSG_TRUNC) != 0)
    return;
  in_pktinfo arrival{};
  std::memcpy(&arrival, CMSG_DATA(header), sizeof(arrival));
  const sockaddr_in ours{AF_INET, htons(callers.port()), arrival.ipi_addr};
  // The reply comes from the address that the query went to.
  brokers.Answer({bytes.data(), static_cast<size_t>(got)},
                 callers.OnDatagram(ends.client, ours, diagnostics.get()),
                 [ends, weak = std::weak_ptr(for_replies)](std::string_view reply) mutable {
                   iovec reply_data{const_cast<char*>(reply.data()), reply.size()};
                   msghdr answer = ends.MessageOf(reply_data);
                   answer.msg_controllen = CMSG_SPACE(sizeof(in_pktinfo));
                   if (const auto open = weak.lock()) sendmsg(open->get(), &answer, MSG_DONTWAIT);
                 });
}

void Warn(const Error& error) {
  spdlog::warn("{}; host names won't work there until it can", error.detail);
}

}  // namespace

struct BrokerPorts::Sockets {
  Fd connections, datagrams, diagnostics;
};

BrokerPorts::BrokerPorts(boost::asio::io_context& io, Controller& controller,
                         const Callers& callers, Brokers& brokers, std::optional<size_t> port)
    : io_(io),
      state_(controller.state),
      controller_(controller),
      callers_(callers),
      brokers_(brokers),
      fixed_port_(port) {
  Open(host_).map_error(Warn);
  Recover();
}

// A namespace that a jailer has made for itself had no port, and gets none now.
void BrokerPorts::Recover() {
  std::set<uint64_t> had_port = callers_.ListListeners();
  for (const Sandbox* sandbox : state_.graph.LiveSandboxes()) {
    if (sandbox->network != 0) OpenFor(*sandbox, 0).map_error(Warn);
  }
  for (const auto& [number, container] : controller_.kernel.containers())
    OpenFor(container).map_error(Warn);
  had_port.erase(CurrentNetwork());
  for (const auto& [id, network] : others_) had_port.erase(network.cookie);
  if (had_port.empty()) return;
  for (const TaggedTask& task :
       controller_.kernel.ListTasks().value_or(std::vector<TaggedTask>())) {
    const Sandbox* sandbox = state_.graph.LiveSandbox(task.sandbox);
    if (sandbox != nullptr && task.pid == task.tid)
      std::ignore = NetworkOfLaunch(*sandbox, task.pid);
  }
  std::erase_if(others_, [&](const auto& other) {
    return !other.second.connections && had_port.erase(other.second.cookie) == 0;
  });
  for (const uint64_t gone : had_port) callers_.ForgetListener(gone);
  Maintain();
}

Result<BrokerPorts::Sockets> BrokerPorts::Bind(uint16_t port) {
  Sockets sockets;
  CF_ASSIGN(sockets.connections, ListenOnLoopback(port));
  const int on = 1;  // Each connection inherits it.
  setsockopt(sockets.connections.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  CF_ASSIGN(sockets.datagrams, BindForLookups(PortOf(sockets.connections.get())));
  sockets.diagnostics.Reset(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!sockets.diagnostics) return FailErrno("open sock_diag, which tells who calls the broker");
  return sockets;
}

// The default ports are below the ephemeral ones, so no client takes one while the daemon is down.
Result<BrokerPorts::Sockets> BrokerPorts::BindOnHost() const {
  const auto has_tasks = [&](const Sandbox* one) {
    return AtomicLoad(state_.CountersOf(*one).tasks) > 0;
  };
  if (fixed_port_.value_or(0) != 0) return Bind(static_cast<uint16_t>(*fixed_port_));
  // Running tasks have the last port in their environment.
  if (callers_.port() != 0 && std::ranges::any_of(state_.graph.LiveSandboxes(), has_tasks))
    return Bind(callers_.port());
  Result<Sockets> sockets = Bind(fixed_port_ ? 0 : kFirstProxyPort);
  for (uint16_t more = 1; !sockets && more < kProxyPorts; ++more)
    sockets = Bind(fixed_port_ ? 0 : kFirstProxyPort + more);
  return sockets;
}

Result<> BrokerPorts::Listen(Network& network, Sockets sockets) {
  const auto diagnostics = std::make_shared<Fd>(std::move(sockets.diagnostics));
  const auto for_replies = std::make_shared<Fd>(fcntl(sockets.datagrams.get(), F_DUPFD_CLOEXEC, 0));
  CF_TRY(callers_.AnnounceListener(sockets.connections.get()));
  network.cookie = NetworkOf(sockets.connections.get());
  network.connections =
      WatchListener(io_, std::move(sockets.connections), [this, diagnostics](Fd connection) {
        brokers_.Serve(connection, callers_.OnConnection(connection.get(), diagnostics->get()));
      });
  network.datagrams =
      WatchInput(io_, std::move(sockets.datagrams), [this, diagnostics, for_replies](int socket) {
        TakeQuery(socket, for_replies, *diagnostics, callers_, brokers_);
      });
  return {};
}

// All have the port that the host's got.
Result<> BrokerPorts::Open(Network& network) {
  if (network.connections) return {};
  Sockets sockets;
  if (&network == &host_) {
    CF_ASSIGN(sockets, BindOnHost());
    CF_TRY(Listen(host_, std::move(sockets)));
    state_.listeners.proxy_is_open = true;
    return {};
  }
  CF_TRY(Open(host_));
  CF_TRY(WithinNetwork(network.namespace_file, [&] {
    return Bind(callers_.port()).map([&](Sockets bound) { sockets = std::move(bound); });
  }));
  return Listen(network, std::move(sockets));
}

Result<BrokerPorts::Network*> BrokerPorts::NetworkOfLaunch(const Sandbox& sandbox, int pid) {
  const Sandbox& root = RootOf(state_.graph, sandbox);
  if (root.network == 0 && pid == 0) return &host_;
  const std::string path = root.network != 0 ? controller_.resources.networks.PathOf(root.id)
                                             : fmt::format("/proc/{}/ns/net", pid);
  Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return FailErrno("open the network namespace {}", path);
  const FileId id = IdOfFile(fmt::format("/proc/self/fd/{}", file.get()));
  if (id == IdOfFile("/proc/self/ns/net")) return &host_;
  if (!others_.contains(id)) {
    uint64_t cookie = root.network;
    if (cookie == 0)
      CF_TRY(
          WithinNetwork(file, [&] { return Result<>().map([&] { cookie = CurrentNetwork(); }); }));
    others_[id] = {std::move(file), cookie};
  }
  others_[id].users[root.network != 0 ? root.id : sandbox.id] = BootNow();
  return &others_[id];
}

Result<std::optional<Listeners::Proxy>> BrokerPorts::OpenFor(const Sandbox& sandbox,
                                                             int launcher_pid) {
  const Result<Network*> network = NetworkOfLaunch(sandbox, launcher_pid);
  if (!NeedsBroker(state_.graph, sandbox)) return std::nullopt;
  CF_TRY(network.and_then([&](Network* found) { return Open(*found); }));
  return Listeners::Proxy{callers_.port(), (*network)->cookie};
}

// It is open even if the sandbox holds no name, so that a denied look-up is recorded by its name.
Result<> BrokerPorts::OpenFor(const Container& container) {
  const Sandbox* sandbox = state_.graph.LiveSandbox(container.sandbox());
  if (sandbox == nullptr || container.network == 0) return {};
  CF_ASSIGN(Network* const network, NetworkOfLaunch(*sandbox, container.pid));
  network->is_containers = true;
  return Open(*network);
}

void BrokerPorts::Maintain() {
  constexpr BootTime kLongestLaunch = 10 * kSecond;
  const Graph& graph = state_.graph;
  const BootTime now = BootNow();
  // Something had taken its port while the daemon was down, and the others waited for that.
  if (!host_.connections && Open(host_)) next_maintenance_ = 0;
  if (std::exchange(maintained_at_, graph.fence()) == graph.fence() && now < next_maintenance_)
    return;
  next_maintenance_ = now + kSecond;
  brokers_.RetireUnused();
  // A socket keeps its namespace alive, and with it whatever devices that has.
  const auto has_left = [&](const auto& user) {
    const Sandbox* sandbox = graph.LiveSandbox(user.first);
    return sandbox == nullptr || (sandbox->network == 0 && !state_.MayHaveTasks(sandbox->id) &&
                                  now > user.second + kLongestLaunch);
  };
  const auto needs_broker = [&](const auto& user) {
    return NeedsBroker(graph, *graph.LiveSandbox(user.first));
  };
  std::set<uint64_t> of_containers;
  for (const auto& [number, container] : controller_.kernel.containers())
    of_containers.insert(container.network);
  for (auto& [id, network] : others_) {
    std::erase_if(network.users, has_left);
    if (network.is_containers && !of_containers.contains(network.cookie)) network.users.clear();
    if (network.users.empty()) callers_.ForgetListener(network.cookie);
    if (!network.connections && std::ranges::any_of(network.users, needs_broker))
      std::ignore = Open(network);
  }
  std::erase_if(others_, [](const auto& other) { return other.second.users.empty(); });
}

}  // namespace capfence
