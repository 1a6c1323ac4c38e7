#include "broker/stream.h"

#include <netdb.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "broker/heads.h"
#include "broker/socks.h"
#include "policy/destination.h"
#include "policy/scope_text.h"

namespace capfence::broker {
namespace {

constexpr int kPatienceSeconds = 60;

Result<std::vector<NetScope>> Resolve(const HostScope& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(host.name.c_str(), nullptr, &hints, &found); status != 0) {
    return MakeFailure(Code::kIoError,
                       fmt::format("cannot resolve {}: {}", host.name, gai_strerror(status)),
                       {{"errno", "EHOSTUNREACH"}});
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  std::vector<NetScope> addresses;
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    const bool ipv6 = one->ai_family == AF_INET6;
    NetScope address{
        ipv6, {}, static_cast<uint8_t>(ipv6 ? 128 : 32), host.first_port, host.first_port};
    if (ipv6) {
      std::memcpy(address.address.data(),
                  &reinterpret_cast<const sockaddr_in6*>(one->ai_addr)->sin6_addr, 16);
    } else {
      std::memcpy(address.address.data(),
                  &reinterpret_cast<const sockaddr_in*>(one->ai_addr)->sin_addr, 4);
    }
    // The address that is judged must be the one that the kernel will really connect to.
    CF_ASSIGN(const Scope reached,
              ParseDestination(Class::kNetConnect, FormatNet(Unmapped(address))));
    addresses.push_back(std::get<NetScope>(reached));
  }
  return addresses;
}

Result<Fd> Dial(const NetScope& address) {
  sockaddr_in ipv4{AF_INET, htons(address.first_port)};
  sockaddr_in6 ipv6{AF_INET6, htons(address.first_port)};
  std::memcpy(&ipv4.sin_addr, address.address.data(), sizeof(ipv4.sin_addr));
  std::memcpy(&ipv6.sin6_addr, address.address.data(), sizeof(ipv6.sin6_addr));
  Fd server(socket(address.ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{.tv_sec = 10};
  setsockopt(server.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
  const auto* peer = address.ipv6 ? reinterpret_cast<const sockaddr*>(&ipv6)
                                  : reinterpret_cast<const sockaddr*>(&ipv4);
  if (server && connect(server.get(), peer, address.ipv6 ? sizeof(ipv6) : sizeof(ipv4)) == 0)
    return server;
  const int error_number = errno == EINPROGRESS ? ETIMEDOUT : errno;
  return Failure(IoError(error_number, "connect to " + FormatNet(address)));
}

// A name is judged before it is resolved, or the look-up itself could carry data out.
Result<Fd> Reach(const Scope& destination, Permit& permit) {
  CF_TRY(permit.Check());
  const auto* host = std::get_if<HostScope>(&destination);
  if (host == nullptr) return Dial(std::get<NetScope>(destination));
  CF_ASSIGN(const std::vector<NetScope> found, Resolve(*host));
  CF_ASSIGN(const std::vector<NetScope> chosen, permit.AllowedAddresses(found));
  Result<Fd> server = Fail(Code::kIoError, "{} has no address", host->name);
  for (const NetScope& address : chosen) {
    permit.SetPeer(address);
    CF_TRY(permit.Check());
    server = Dial(address);
    if (server) break;
  }
  return server;
}

Result<ProxyRequest> ReadRequest(BufferedSocket& peer, bool socks) {
  if (!socks) return peer.TakeHead().and_then(ReadProxyRequest);
  CF_ASSIGN(std::string destination, ReadSocksRequest(peer));
  return ProxyRequest{std::move(destination)};
}

Result<> Serve(DaemonChannel& daemon, const AcceptedConnection& accepted, const Fd& client,
               BufferedSocket& peer, bool socks) {
  CF_ASSIGN(const ProxyRequest request, ReadRequest(peer, socks));
  CF_ASSIGN(const Scope destination, ParseDestination(Class::kNetConnect, request.destination));
  Permit permit(daemon, accepted, destination);
  CF_ASSIGN(const Fd server, Reach(destination, permit));
  CF_TRY(permit.Check());
  const int on = 1;
  for (const Fd* end : {&client, &server})
    setsockopt(end->get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  const Flow inward = socks                  ? Flow{SocksSuccess()}
                      : request.head.empty() ? Flow{"HTTP/1.1 200 Connection established\r\n\r\n"}
                                             : Flow{"", LastResponse()};
  Relay(client.get(), server.get(), {request.head + peer.TakeBuffered()}, inward,
        [&](bool sending) {
          return sending ? permit.Check().has_value() : !daemon.IsGone(accepted);
        });
  return {};
}

}  // namespace

void ServeStream(DaemonChannel& daemon, const AcceptedConnection& accepted, const Fd& client) {
  BufferedSocket peer(client.get(), kPatienceSeconds);
  const bool socks = peer.Peek() == kSocksVersion;
  Result<> served = Serve(daemon, accepted, client, peer, socks);
  if (served) return;
  Error& error = served.error();
  if (error.code == Code::kLimit) error = daemon.ReportLimit(accepted, error.detail);
  peer.SendLast(socks ? SocksFailure(error) : ProblemResponse(error));
}

}  // namespace capfence::broker
