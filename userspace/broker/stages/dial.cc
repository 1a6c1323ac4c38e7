#include "broker/stages/dial.h"

#include <boost/asio/ip/tcp.hpp>
#include <cstring>
#include <deque>

#include "broker/wire/http1.h"
#include "broker/wire/problems.h"
#include "policy/destination.h"

namespace capfence::broker {
namespace {

// Attempts to connect that run side by side, as RFC 8305 has it.
struct Race {
  explicit Race(const Executor& executor) : changed(executor) {}

  std::deque<Socket> sockets;
  std::optional<size_t> winner;
  size_t failed = 0;
  std::optional<Error> failure;
  Signal changed;
};

void EndAttempt(Race& race, size_t index, const NetScope& address, int error) {
  if (error == 0) race.winner = race.winner.value_or(index);
  race.failed += error != 0 ? 1 : 0;
  // A host with no IPv6 says so of every such address, which tells less than what another said.
  if (error != 0 && (!race.failure || error != ENETUNREACH))
    race.failure = IoError(error, "connect to " + FormatScope(address));
  race.changed.Notify();
}

// Calling connect again tells how it has gone. A server on this host has answered at once.
void FollowAttempt(const std::shared_ptr<Race>& race, size_t index, const NetScope& address) {
  if (race->sockets.empty()) return;
  const asio::ip::tcp::endpoint endpoint(IpOf(address), address.first_port);
  Socket& socket = race->sockets[index];
  const int outcome =
      connect(socket.native_handle(), endpoint.data(), endpoint.size()) == 0 ? 0 : errno;
  if (outcome == EINPROGRESS) return FollowAttempt(race, index, address);
  if (outcome != EALREADY) return EndAttempt(*race, index, address, outcome);
  socket.async_wait(Socket::wait_write,
                    [=](const error_code&) { FollowAttempt(race, index, address); });
}

void StartAttempt(const std::shared_ptr<Race>& race, const Services& services,
                  const NetScope& address) {
  const size_t index = race->sockets.size();
  Socket& socket = race->sockets.emplace_back(services.executor);
  error_code error;
  if (services.sockets.Open(socket, {address.ipv6 ? AF_INET6 : AF_INET, IPPROTO_TCP}, error) ||
      socket.native_non_blocking(true, error) ||
      socket.set_option(asio::ip::tcp::no_delay(true), error))
    return EndAttempt(*race, index, address, error.value());
  FollowAttempt(race, index, address);
}

// Gives the index of the address that answered first.
Task<size_t> ConnectToAny(Session& session, const std::vector<NetScope>& addresses,
                          const Guard& guard) {
  constexpr auto kHeadStart = std::chrono::milliseconds(250);
  const auto race = std::make_shared<Race>(session.services.executor);
  const Clock::time_point deadline = Clock::now() + session.services.timeouts.connect;
  Result<> allowed;
  while (!race->winner && race->failed < addresses.size() && Clock::now() < deadline) {
    if (race->sockets.size() < addresses.size()) {
      allowed = co_await guard.Check();
      if (!allowed || race->winner) break;
      const size_t failed = race->failed;
      StartAttempt(race, session.services, addresses[race->sockets.size()]);
      if (race->winner || race->failed != failed) continue;
    }
    const bool has_more = race->sockets.size() < addresses.size();
    const Clock::time_point next =
        has_more ? std::min(deadline, Clock::now() + kHeadStart) : deadline;
    co_await race->changed.Wait(next);
  }
  std::deque<Socket> sockets = std::exchange(race->sockets, {});
  CO_TRY(std::move(allowed));
  if (race->failed == addresses.size()) co_return Failure(*race->failure);
  if (!race->winner)
    co_return Failure(IoError(ETIMEDOUT, "connect to " + FormatScope(addresses.front())));
  session.server.stream = std::make_unique<Stream>(std::move(sockets[*race->winner]), "the server");
  co_return *race->winner;
}

Task<std::vector<NetScope>> AddressesOf(Session& session, const Scope& destination,
                                        Resolver::Need need) {
  if (const auto* address = std::get_if<NetScope>(&destination))
    co_return std::vector<NetScope>(1, *address);
  co_return co_await session.services.resolver.Resolve(std::get<HostScope>(destination),
                                                       session.caller.family, need);
}

// Keeps those of a name's addresses that it may lead to, and fails if there is none.
Task<SharedPermit> KeepAllowed(Session& session, const Site& site,
                               std::vector<NetScope>& addresses) {
  Strings texts;
  for (const NetScope& address : addresses) texts.push_back(FormatScope(address));
  const SharedPermit permit = session.MakePermit(kAskConnect, site.text, std::move(texts));
  CO_TRY(co_await permit->Check());
  const Strings& allowed = permit->answer()->addresses;
  if (allowed.size() < addresses.size())
    std::erase_if(addresses, [&](const NetScope& one) {
      return std::ranges::count(allowed, FormatScope(one)) == 0;
    });
  co_return permit;
}

Task<> OpenTunnel(Stream& proxy, const UpstreamProxy& upstream, const Site& site,
                  const Guard& guard) {
  Head request;
  request.method = "CONNECT";
  request.target = site.text;
  request.Set("Host", site.text);
  if (!upstream.authorization.empty()) request.Set("Proxy-Authorization", upstream.authorization);
  std::string text;
  AppendHead(request, text);
  CO_TRY(co_await proxy.Write(text, &guard));
  MessageReader reply(MessageReader::Kind::kReplyWithoutBody);
  const Result<> read = co_await ReadHead(proxy, reply);
  if (!read && read.error().code == Code::kIoError) co_return read;
  if (!read) co_return Failure(IoError(EPROTO, "read the upstream proxy's reply"));
  const unsigned status = reply.head().status;
  if (status / 100 == 2) CO_SUCCEED;
  Error refusal = IoError(status == 504 ? ETIMEDOUT : ECONNREFUSED, "");
  refusal.detail = fmt::format("the upstream proxy answers {} for {}", status, site.text);
  co_return Failure(std::move(refusal));
}

Task<> DialProxy(Session& session, const Site& site, Traffic traffic, const Guard& guard) {
  const UpstreamProxy& upstream = *session.services.upstream_proxy;
  CO_ASSIGN(const std::vector<NetScope> addresses,
            co_await AddressesOf(session, upstream.address, Resolver::Need::kRequired));
  Result<size_t> connected = co_await ConnectToAny(session, addresses, guard);
  if (!connected && connected.error().code == Code::kIoError)
    connected.error().detail.insert(0, "the upstream proxy can't be reached: ");
  CO_TRY(std::move(connected));
  session.server.takes_whole_urls = traffic == Traffic::kPlainRequests;
  if (session.server.takes_whole_urls) CO_SUCCEED;
  Stream& proxy = *session.server.stream;
  proxy.SetDeadline(Clock::now() + session.services.timeouts.head);
  Result<> opened = co_await OpenTunnel(proxy, upstream, site, guard);
  proxy.SetDeadline(kNoDeadline);
  if (!opened) session.server.stream.reset();
  co_return opened;
}

}  // namespace

asio::ip::address IpOf(const NetScope& address) {
  const auto& bytes = address.address;
  if (address.ipv6) return asio::ip::address_v6(bytes);
  return asio::ip::address_v4({bytes[0], bytes[1], bytes[2], bytes[3]});
}

// A host that has only a proxy may not resolve the name at all. If it does, the rules on addresses
// hold.
Task<> Dial(Session& session, const Site& site, Traffic traffic) {
  const std::optional<UpstreamProxy>& upstream = session.services.upstream_proxy;
  const bool by_proxy = upstream && upstream->Carries(site.destination);
  session.server = ServerConnection();
  Guard guard;
  guard.site = site.permit;
  const Resolver::Need need = by_proxy ? Resolver::Need::kOptional : Resolver::Need::kRequired;
  Result<std::vector<NetScope>> addresses = co_await AddressesOf(session, site.destination, need);
  if (!addresses && !by_proxy) co_return Failure(std::move(addresses.error()));
  if (addresses && site.host() != nullptr) {
    CO_ASSIGN(session.server.permit, co_await KeepAllowed(session, site, *addresses));
    guard.others.push_back(session.server.permit);
  }
  if (by_proxy) co_return co_await DialProxy(session, site, traffic, guard);
  CO_ASSIGN(const size_t winner, co_await ConnectToAny(session, *addresses, guard));
  if (session.server.permit && session.server.permit->asks_of_several_addresses())
    session.server.permit =
        session.MakePermit(kAskConnect, site.text, Strings(1, FormatScope(addresses->at(winner))));
  CO_SUCCEED;
}

Task<> DialWithTls(Session& session, const Site& site, std::vector<std::string> applications) {
  if (!session.server.stream) CO_TRY(co_await Dial(session, site));
  Stream& server = *session.server.stream;
  server.SetDeadline(Clock::now() + session.services.timeouts.head);
  Result<> started =
      co_await session.services.tls.Connect(server, site.host()->name, std::move(applications));
  server.SetDeadline(kNoDeadline);
  if (!started) session.server = ServerConnection();
  co_return started;
}

}  // namespace capfence::broker
