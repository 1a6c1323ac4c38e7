#include "daemon/tap_broker.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstring>

#include "kernel/denials.h"

namespace capfence {
namespace {

NetScope OnBrokersSide(bool ipv6, uint32_t address) {
  const std::array words = {htonl(ipv6 ? CF_BROKER_PREFIX : address), 0U, 0U,
                            ipv6 ? htonl(address) : 0U};
  NetScope scope{.ipv6 = ipv6, .prefix = static_cast<uint8_t>(ipv6 ? 64 : 30)};
  std::memcpy(scope.address.data(), words.data(), sizeof(words));
  return scope;
}

// The address is the only one of its family that the namespace is reached at.
Result<Fd> BindFarPort(bool ipv6, int type, uint16_t port) {
  const sockaddr_in any_ipv4{AF_INET, htons(port)};
  const sockaddr_in6 any_ipv6{AF_INET6, htons(port)};
  const auto* address = ipv6 ? reinterpret_cast<const sockaddr*>(&any_ipv6)
                             : reinterpret_cast<const sockaddr*>(&any_ipv4);
  Fd bound(socket(address->sa_family, type | SOCK_CLOEXEC, 0));
  const auto set = [&](int level, int name) {
    const int on = 1;
    return setsockopt(bound.get(), level, name, &on, sizeof(on)) == 0;
  };
  if (bound && (!ipv6 || set(IPPROTO_IPV6, IPV6_V6ONLY)) && set(SOL_SOCKET, SO_REUSEADDR) &&
      bind(bound.get(), address, ipv6 ? sizeof(any_ipv6) : sizeof(any_ipv4)) == 0 &&
      (type == SOCK_DGRAM ||
       (set(IPPROTO_TCP, TCP_NODELAY) && listen(bound.get(), SOMAXCONN) == 0)))
    return bound;
  return FailErrno("listen for guests on port {}", port);
}

struct Sender {
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&ipv6); }

  cf_proxied Identify(const TapPrograms& programs, uint16_t protocol) const {
    const __be32 alias =
        ipv6.sin6_family == AF_INET6 ? ipv6.sin6_addr.s6_addr32[3] : ipv4.sin_addr.s_addr;
    cf_proxied proxied = programs.FindSteered({alias, ipv6.sin6_port, protocol});
    std::string_view(kTapCommand).copy(proxied.caller.comm, sizeof(proxied.caller.comm));
    return proxied;
  }

  union {
    sockaddr_in6 ipv6{};
    sockaddr_in ipv4;
  };
  socklen_t size = sizeof(ipv6);
};

Watch WatchConnections(const TapBroker::Context& context, Fd listener) {
  return WatchListener(context.io, std::move(listener), [context](Fd connection) {
    Sender sender;
    getpeername(connection.get(), sender.address(), &sender.size);
    context.brokers.Serve(connection, sender.Identify(context.programs, IPPROTO_TCP));
  });
}

Watch WatchQueries(const TapBroker::Context& context, Fd socket) {
  const auto for_replies = std::make_shared<Fd>(fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
  return WatchInput(context.io, std::move(socket), [context, for_replies](int fd) {
    std::array<char, 1232> bytes;  // The most that a resolver sends.
    Sender sender;
    const ssize_t got = recvfrom(fd, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_TRUNC,
                                 sender.address(), &sender.size);
    if (got < 0 || got > std::ssize(bytes)) return;
    context.brokers.Answer(
        {bytes.data(), static_cast<size_t>(got)}, sender.Identify(context.programs, IPPROTO_UDP),
        [sender, weak = std::weak_ptr(for_replies)](std::string_view reply) mutable {
          if (const auto open = weak.lock())
            sendto(open->get(), reply.data(), reply.size(), MSG_DONTWAIT, sender.address(),
                   sender.size);
        });
  });
}

// In the far namespace. Gives a listener and a datagram socket for each family that the kernel has.
Result<std::vector<Fd>> SetUpFarEnd(const TapBroker::Context& context) {
  CF_ASSIGN(Netlink far, Netlink::Open());
  CF_ASSIGN(const std::optional<NetworkDevice> device, far.FindDevice(context.device_name));
  if (!device) return Fail(Code::kNotFound, "the far end of {} is gone", context.device_name);
  CF_TRY(far.BringUpWithoutArp(device->index));
  std::vector<Fd> sockets;
  for (const bool ipv6 : {false, true}) {
    const Result<> added = far.AddAddressAndGateway(
        device->index, OnBrokersSide(ipv6, CF_BROKER_IPV4), OnBrokersSide(ipv6, CF_GATEWAY_IPV4));
    if (!added && ipv6) break;
    CF_TRY(added);
    for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
      CF_ASSIGN(sockets.emplace_back(), BindFarPort(ipv6, type, context.port));
    }
  }
  return sockets;
}

Result<std::vector<Fd>> EnterFarEnd(const TapBroker::Context& context, const Netlink& near) {
  const Fd far(open(context.far_ends.PathOf(near.network()).c_str(), O_RDONLY | O_CLOEXEC));
  std::vector<Fd> sockets;
  CF_TRY(WithinNetwork(far, [&] {
    return SetUpFarEnd(context).map([&](std::vector<Fd> bound) { sockets = std::move(bound); });
  }));
  return sockets;
}

Result<> MakePair(const TapBroker::Context& context, Netlink& near) {
  TapBroker::Remove(context.far_ends, context.device_name, near);
  CF_TRY(context.far_ends.Make(near.network()));
  const Fd far(open(context.far_ends.PathOf(near.network()).c_str(), O_RDONLY | O_CLOEXEC));
  return near.AddVethPair(context.device_name, far, CF_BROKER_MAC);
}

}  // namespace

Result<TapBroker> TapBroker::Open(const Context& context, Netlink& near) {
  Result<std::vector<Fd>> sockets = EnterFarEnd(context, near);
  if (!sockets)
    sockets = MakePair(context, near).and_then([&] { return EnterFarEnd(context, near); });
  CF_TRY(sockets.map([](const auto&) {}));
  CF_ASSIGN(const std::optional<NetworkDevice> device, near.FindDevice(context.device_name));
  if (!device) return Fail(Code::kSystem, "the device {} is gone", context.device_name);
  CF_TRY(context.programs.FilterWayFromBroker(near, device->index));
  CF_TRY(near.BringUpWithoutArp(device->index));
  TapBroker broker;
  broker.device_ = device->index;
  broker.port_ = context.port;
  for (size_t i = 0; i < sockets->size(); ++i) {
    broker.watches_.push_back(
        (i % 2 == 0 ? WatchConnections : WatchQueries)(context, std::move(sockets->at(i))));
  }
  return broker;
}

void TapBroker::Remove(const Networks& far_ends, const std::string& device_name, Netlink& near) {
  if (const auto device = near.FindDevice(device_name).value_or(std::nullopt))
    std::ignore = near.RemoveDevice(device->index);
  far_ends.Remove(near.network());
}

}  // namespace capfence
