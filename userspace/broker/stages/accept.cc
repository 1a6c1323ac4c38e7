#include "broker/stages/accept.h"

#include "broker/stages/dial.h"
#include "broker/stages/forward_http1.h"
#include "broker/stages/lookups.h"
#include "broker/stages/route.h"
#include "broker/wire/problems.h"
#include "broker/wire/socks.h"
#include "policy/destination.h"

namespace capfence::broker {
namespace {

std::string RefusalOf(const Error& error, bool in_socks) {
  return in_socks ? SocksFailure(error) : ProblemResponse(error);
}

Task<> GreetSocksClient(Stream& client) {
  std::optional<SocksGreeting> greeting;
  while (!(greeting = ReadSocksGreeting(client.buffered()))) CO_TRY(co_await client.FillMore());
  client.Consume(greeting->bytes);
  const std::string answer = AnswerTo(*greeting);
  if (greeting->needs_no_authentication) co_return co_await client.Write(answer);
  co_await client.WriteLast(answer);
  co_return Fail(Code::kBadRequest, "the proxy takes no authentication");
}

Task<std::string> AwaitSocksRequest(Stream& client) {
  while (true) {
    CO_ASSIGN(const std::optional<SocksRequest> request, ReadSocksRequest(client.buffered()));
    if (request) {
      client.Consume(request->bytes);
      co_return request->destination;
    }
    CO_TRY(co_await client.FillMore());
  }
}

// The server is called before the client gets its answer, so that the answer can say if that
// failed.
Task<Site> OpenFor(Session& session, Result<std::string> target) {
  CO_TRY(target);
  CO_ASSIGN(Scope destination, ParseDestination(Class::kNetConnect, *target));
  CO_ASSIGN(Site site, co_await Authorise(session, std::move(destination), kAskConnect));
  CO_TRY(co_await Dial(session, site));
  co_return site;
}

Task<> ServeProxyClient(Session& session) {
  Stream& client = session.client;
  client.SetDeadline(Clock::now() + session.services.timeouts.head);
  if (client.buffered().empty()) CO_TRY(co_await client.Fill());
  if (client.buffered().empty()) CO_SUCCEED;
  const bool is_socks = client.buffered().front() == kSocksVersion;
  Result<std::string> target;
  if (is_socks) {
    CO_TRY(co_await GreetSocksClient(client));
    target = co_await AwaitSocksRequest(client);
  } else {
    CO_ASSIGN(std::optional<std::string> of_connect, co_await ForwardProxyRequests(session));
    if (!of_connect) CO_SUCCEED;
    target = std::move(*of_connect);
  }
  client.SetDeadline(kNoDeadline);
  Result<Site> site = co_await OpenFor(session, std::move(target));
  if (!site) {
    co_await client.WriteLast(RefusalOf(site.error(), is_socks));
    CO_SUCCEED;
  }
  const std::string success =
      is_socks ? SocksSuccess() : "HTTP/1.1 200 Connection established\r\n\r\n";
  CO_TRY(co_await client.Write(success));
  co_return co_await Route(session, std::move(*site));
}

}  // namespace

Task<> Accept(Session& session, Connection connection) {
  session.client.FillAtOnce();  // Most clients have spoken while the daemon passed this on.
  if (connection.is_for_lookups) co_return co_await AnswerOverTcp(session);
  if (!connection.destination) co_return co_await ServeProxyClient(session);
  session.peer = connection.peer.value_or("");
  CO_ASSIGN(Scope destination, ParseDestination(Class::kNetConnect, *connection.destination));
  if (connection.holds_peer) {
    CO_ASSIGN(Scope address, ParseDestination(Class::kNetConnect, session.peer));
    co_return co_await RouteHeldAddress(session, std::move(address),
                                        std::get<HostScope>(destination));
  }
  Result<Site> site = co_await Authorise(session, std::move(destination), kAskConnect);
  if (!site) co_return co_await RefuseAfterFirstBytes(session, std::move(site.error()));
  co_return co_await Route(session, std::move(*site));
}

Task<> Refuse(Session& session, Connection connection, Error error) {
  if (connection.destination || connection.is_for_lookups)
    co_return co_await RefuseAfterFirstBytes(session, std::move(error));
  Stream& client = session.client;
  client.SetDeadline(Clock::now() + std::chrono::seconds(2));
  const Result<bool> speaks = co_await client.Fill();
  const bool is_socks = speaks.value_or(false) && client.buffered().front() == kSocksVersion;
  if (is_socks) CO_TRY(co_await GreetSocksClient(client));
  co_await client.WriteLast(RefusalOf(error, is_socks));
  CO_SUCCEED;
}

}  // namespace capfence::broker
