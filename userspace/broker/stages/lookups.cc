#include "broker/stages/lookups.h"

#include <openssl/rand.h>

#include <boost/asio/ip/udp.hpp>

#include "base/encoding.h"
#include "broker/stages/dial.h"
#include "broker/wire/cursor.h"
#include "broker/wire/dns.h"
#include "broker/wire/problems.h"
#include "policy/destination.h"
#include "policy/scope_text.h"

namespace capfence::broker {
namespace {

// One query, and who sent it where.
struct Lookup {
  const Caller& caller;
  const std::string& message;
  DnsQuery query;
  size_t most_bytes = kMostUdpBytes;
  SharedPermit name_server;  // If the sandbox holds the address that it sent the query to.
  std::string name_server_text;
};

// For a sandbox that could have sent it there itself, were it not for the names that it also holds.
Task<std::string> PassOn(Services& services, const Lookup& lookup) {
  using Datagrams = asio::basic_datagram_socket<asio::ip::udp, Executor>;
  CO_ASSIGN(const Scope address, ParseDestination(Class::kNetConnect, lookup.name_server_text));
  const asio::ip::udp::endpoint server(IpOf(std::get<NetScope>(address)), PortOf(address));
  Datagrams socket(services.executor);
  CO_TRY(co_await lookup.name_server->Check());
  error_code error;
  if (!services.sockets.Open(socket, server.protocol(), error) && !socket.connect(server, error))
    socket.send(asio::buffer(lookup.message), 0, error);
  if (error) co_return Failure(IoError(error.value(), "ask the name server"));
  const auto answered = std::make_shared<Signal>(services.executor);
  socket.async_wait(Datagrams::wait_read, [answered](const error_code&) { answered->Notify(); });
  co_await answered->Wait(Clock::now() + std::chrono::seconds(5));
  std::string reply(4096, '\0');
  const ssize_t got = recv(socket.native_handle(), reply.data(), reply.size(), MSG_DONTWAIT);
  if (got < 0) co_return Failure(IoError(errno, "hear from the name server"));
  reply.resize(got);
  CO_TRY(co_await lookup.name_server->Check());
  co_return reply;
}

// It is answered with an address that the hooks know the name by.
Task<std::string> AnswerWithAddress(Services& services, const Lookup& lookup) {
  HostScope host;
  host.name = lookup.query.name;
  host.first_port = host.last_port = kHttpPort;
  // Only the upstream proxy may know the name.
  const bool by_proxy = services.upstream_proxy && services.upstream_proxy->Carries(host);
  const Resolver::Need need = by_proxy ? Resolver::Need::kOptional : Resolver::Need::kRequired;
  const Result<std::vector<NetScope>> real =
      co_await services.resolver.Resolve(host, lookup.caller.family, need);
  if (!real && !by_proxy) {
    const bool is_absent = FactOf(real.error(), "errno") == "EHOSTUNREACH";
    co_return DnsReply(lookup.query, is_absent ? DnsStatus::kNoSuchName : DnsStatus::kFailed);
  }
  Question question;
  question.caller = lookup.caller;
  question.kind = kAskAddress;
  question.object = lookup.query.name;
  if (real && lookup.name_server) {
    for (const NetScope& address : *real) question.addresses.push_back(FormatScope(address));
  }
  if (question.addresses.empty() && lookup.query.type != kTypeA)
    co_return DnsReply(lookup.query, DnsStatus::kOk);
  CO_ASSIGN(const SharedAnswer answer, co_await services.daemon.Ask(std::move(question)));
  std::vector<NetScope> addresses;
  for (const std::string& text : answer->addresses) {
    CO_ASSIGN(addresses.emplace_back(), ParseNet(text));
  }
  co_return DnsReply(lookup.query, addresses.empty() ? DnsStatus::kFailed : DnsStatus::kOk,
                     addresses);
}

Task<std::string> AnswerHeldName(Services& services, const Lookup& lookup) {
  // These would give addresses, other names or keys with which a client would go round the broker:
  // CNAME, SVCB, HTTPS, and the kinds that ask for a whole zone or for anything.
  constexpr auto kWithheld = std::to_array<uint16_t>({5, 64, 65, 251, 252, 255});
  const DnsQuery& query = lookup.query;
  if (query.type == kTypeA || query.type == kTypeAaaa)
    co_return co_await AnswerWithAddress(services, lookup);
  if (lookup.name_server) co_return co_await PassOn(services, lookup);
  if (std::ranges::count(kWithheld, query.type) > 0) co_return DnsReply(query, DnsStatus::kOk);
  uint16_t id = 0;
  RAND_bytes(reinterpret_cast<unsigned char*>(&id), sizeof(id));
  CO_ASSIGN(std::string reply,
            co_await services.resolver.Query(FreshDnsQuery(query, id), lookup.caller.family));
  co_return AsReplyTo(query, std::move(reply), lookup.most_bytes);
}

// Programs ask these of the addresses that they have connected to, and go on without an answer.
bool IsReverseOfMadeUp(std::string_view name) {
  return name.ends_with(".18.198.in-addr.arpa") || name.ends_with(".19.198.in-addr.arpa");
}

Task<std::string> Resolve(Services& services, Lookup& lookup) {
  const DnsQuery& query = lookup.query;
  if (query.name == kLocalhost) {
    std::vector<NetScope> loopback;
    for (const Scope& address : WithLoopbackForLocalhost(HostScope{query.name}))
      loopback.push_back(std::get<NetScope>(address));
    co_return DnsReply(query, DnsStatus::kOk, loopback);
  }
  if (!lookup.name_server_text.empty()) {
    const SharedPermit permit =
        services.MakePermit(lookup.caller, kAskTunnel, lookup.name_server_text);
    const Result<> is_held = co_await permit->Check(Occasion::kQuiet);
    if (is_held) lookup.name_server = permit;
  }
  if (!query.name.empty() && !IsReverseOfMadeUp(query.name)) {
    const bool is_quiet =
        lookup.name_server || services.recent_lookups.IsPartOfLast(lookup.caller, query);
    const SharedPermit permit = services.MakePermit(lookup.caller, kAskLookup, query.name);
    const Result<> is_held =
        co_await permit->Check(is_quiet ? Occasion::kQuiet : Occasion::kTransfer);
    if (is_held) services.recent_lookups.Forget(lookup.caller);
    if (is_held) co_return co_await AnswerHeldName(services, lookup);
  }
  if (lookup.name_server) co_return co_await PassOn(services, lookup);
  co_return DnsReply(query,
                     query.question.empty() ? DnsStatus::kBadFormat : DnsStatus::kNoSuchName);
}

// Fails if it deserves no reply.
Task<std::string> ReplyTo(Services& services, const Caller& caller, const std::string& message,
                          std::string name_server, size_t most_bytes) {
  std::optional<DnsQuery> query = ReadDnsQuery(message);
  if (!query) co_return Fail(Code::kBadRequest, "this is not a DNS query");
  Lookup lookup{caller, message, std::move(*query), most_bytes, nullptr, std::move(name_server)};
  Result<std::string> reply = co_await Resolve(services, lookup);
  co_return reply ? std::move(*reply) : DnsReply(lookup.query, DnsStatus::kFailed);
}

}  // namespace

Task<> AnswerDatagram(Services& services, Datagram query) {
  const std::string message = DecodeBase64Url(query.bytes).value_or("");
  CO_ASSIGN(const std::string reply,
            co_await ReplyTo(services, query.caller, message, query.name_server, kMostUdpBytes));
  FromBroker answer;
  answer.datagram.emplace().id = query.id;
  answer.datagram->bytes = EncodeBase64Url(reply);
  services.daemon.Send(answer);
  CO_SUCCEED;
}

Task<> AnswerOverTcp(Session& session) {
  Stream& client = session.client;
  while (true) {
    client.SetDeadline(Clock::now() + session.services.timeouts.head);
    Cursor framed(client.buffered());
    const std::string message(framed.Counted(2));
    if (framed.overran()) {
      CO_ASSIGN(const bool more, co_await client.Fill());
      if (!more) CO_SUCCEED;
      continue;
    }
    client.Consume(2 + message.size());
    CO_ASSIGN(std::string reply,
              co_await ReplyTo(session.services, session.caller, message, "", UINT16_MAX));
    reply.insert(0, BigEndian(reply.size(), 2));
    CO_TRY(co_await client.Write(reply));
    co_await Yield(session.services.executor);
  }
}

}  // namespace capfence::broker
