#include "broker/stages/route.h"

#include "base/text.h"
#include "broker/stages/dial.h"
#include "broker/stages/forward_http1.h"
#include "broker/stages/forward_http2.h"
#include "broker/stages/tunnel.h"
#include "broker/wire/first_bytes.h"
#include "broker/wire/problems.h"
#include "policy/destination.h"
#include "policy/scope_text.h"

namespace capfence::broker {
namespace {

using namespace std::chrono_literals;

// How long a client that has said nothing is waited for before the server is called. A server that
// speaks first is late by this much.
constexpr auto kClientsTurn = 50ms;
constexpr auto kShortWait = 1s;

Coroutine<bool> ClientSpeaksWithin(Stream& client, Clock::duration wait) {
  if (!client.buffered().empty()) co_return true;
  const Stream* ready = co_await client.AwaitInput(nullptr, Clock::now() + wait);
  co_return ready != nullptr;
}

Task<FirstBytes> AwaitFirstBytes(Session& session) {
  Stream& client = session.client;
  client.SetDeadline(Clock::now() + session.services.timeouts.head);
  const Clock::time_point unclear_until = Clock::now() + kShortWait;
  while (true) {
    if (!client.buffered().empty()) {
      CO_ASSIGN(FirstBytes first, ReadFirstBytes(client.buffered()));
      if (first.protocol != Protocol::kStartOfTls && first.protocol != Protocol::kUnclear)
        co_return first;
      if (first.protocol == Protocol::kUnclear) {
        const Stream* ready = co_await client.AwaitInput(nullptr, unclear_until);
        if (ready == nullptr) co_return FirstBytes();
      }
    }
    CO_ASSIGN(const bool more, co_await client.Fill());
    if (more) continue;
    // The rest of a ClientHello can't follow, so there is no name in it to check.
    co_return FirstBytes();
  }
}

// Gives whether the client speaks first, as far as any protocol that names a host is concerned.
Task<bool> ClientSpeaksFirst(Session& session) {
  Stream& server = *session.server.stream;
  if (!session.client.buffered().empty()) co_return true;
  if (server.buffered().empty()) {
    const Stream* ready = co_await session.client.AwaitInput(&server, kNoDeadline);
    if (ready != &server) co_return true;
    CO_TRY(co_await server.Fill());
  }
  co_return StartsLikeHttp2Server(server.buffered());
}

Task<> RefuseIn(Protocol protocol, Session& session, Error error) {
  constexpr char kAccessDenied = 49;
  constexpr char kInternalError = 80;
  error = session.Reported(std::move(error));
  if (protocol != Protocol::kHttp1 && protocol != Protocol::kTls)
    co_return Failure(std::move(error));
  session.guard = Guard();
  session.server = ServerConnection();
  std::string reply =
      protocol == Protocol::kHttp1
          ? ProblemResponse(error)
          : std::string("\x15\3\3\0\2\2", 6) +
                (error.code == Code::kDenied ? kAccessDenied : kInternalError);  // A fatal alert.
  co_await session.client.WriteLast(std::move(reply));
  CO_SUCCEED;
}

// Dials if that is still to do, and has the session's guard stand for all of the connection.
Task<> PrepareTunnel(Session& session, const Site& site) {
  site.permit->RequireConnect();
  CO_TRY(co_await site.permit->Check());
  if (!session.server.stream) CO_TRY(co_await Dial(session, site));
  session.guard.site = site.permit;
  if (session.server.permit) session.guard.others.push_back(session.server.permit);
  CO_SUCCEED;
}

Filter Watch(Session& session, const Site& site) {
  return [watcher = ProtocolWatcher(), &session,
          &site](std::string_view bytes) mutable -> Result<std::string_view> {
    const ProtocolWatcher::Finding finding = watcher.Feed(bytes);
    if (finding == ProtocolWatcher::Finding::kUndecided ||
        finding == ProtocolWatcher::Finding::kHarmless)
      return bytes;
    return Failure(session.Reported(
        {Code::kLimit,
         fmt::format("the first line to {} came too slowly to be checked", site.text)}));
  };
}

// The server is asked first, so that the client is offered only what that speaks.
Task<> EndTls(Session& session, Site site, const FirstBytes& hello) {
  std::vector<std::string> applications = hello.applications;
  std::erase_if(applications,
                [](const std::string& name) { return name != kAlpnHttp1 && name != kAlpnHttp2; });
  const bool needs_http2 =
      !applications.empty() && std::ranges::count(applications, kAlpnHttp1) == 0;
  site.has_tls = true;
  Result<> dialled = co_await DialWithTls(session, site, std::move(applications));
  const bool is_http2 = dialled ? session.server.stream->application() == kAlpnHttp2 : needs_http2;
  session.client.SetDeadline(Clock::now() + session.services.timeouts.head);
  CO_TRY(co_await session.services.tls.Accept(session.client, site.host()->name,
                                              is_http2 ? kAlpnHttp2 : kAlpnHttp1));
  std::optional<Error> failure;
  if (!dialled) failure = std::move(dialled.error());
  if (is_http2) co_return co_await ForwardHttp2(session, std::move(site), std::move(failure));
  co_return co_await ForwardHttp1(session, std::move(site), std::move(failure));
}

Result<Scope> NamedBy(const FirstBytes& hello, const HostScope& host) {
  if (hello.server_name.empty()) return host;
  if (hello.server_name.find_first_of(":/") != std::string::npos)
    return Fail(Code::kBadRequest, "bad server_name {}", Quote(hello.server_name));
  return ParseAuthority(hello.server_name, host.first_port);
}

// One address may serve many names, so the sandbox must hold the one that it asks for too. If
// either name's requests are inspected, the connection is made anew for the one that it asks for.
Task<> FollowServerName(Session& session, Site& site, const FirstBytes& hello) {
  CO_ASSIGN(Scope named, NamedBy(hello, *site.host()));
  if (named == site.destination || FormatScope(named) == session.peer) CO_SUCCEED;
  CO_ASSIGN(Site other, co_await Authorise(session, std::move(named), kAskConnect));
  if (other.is_inspected() || site.is_inspected()) {
    site = std::move(other);
    session.server = ServerConnection();
  } else {
    other.permit->RequireConnect();
    session.guard.others.push_back(other.permit);
  }
  CO_SUCCEED;
}

bool CarriesHttp(const FirstBytes& hello) {
  return hello.applications.empty() || std::ranges::count(hello.applications, kAlpnHttp1) > 0 ||
         std::ranges::count(hello.applications, kAlpnHttp2) > 0 ||
         std::ranges::count(hello.applications, "http/1.0") > 0;
}

Task<> RouteTls(Session& session, Site site, const FirstBytes& hello, bool may_end_tls) {
  const std::string dialled = site.text;
  Result<> ready = co_await FollowServerName(session, site, hello);
  if (ready && !may_end_tls && site.text != dialled)
    ready = Fail(Code::kBadRequest, "the connection is to {}", dialled);
  if (ready && may_end_tls && site.is_inspected() && CarriesHttp(hello))
    co_return co_await EndTls(session, std::move(site), hello);
  if (ready) ready = co_await PrepareTunnel(session, site);
  if (!ready) co_return co_await RefuseIn(Protocol::kTls, session, std::move(ready.error()));
  co_return co_await Tunnel(session, nullptr, nullptr);
}

// Its ClientHello comes only after the server's one byte.
Task<> PassPostgresRequest(Session& session, const Site& site) {
  CO_TRY(co_await PrepareTunnel(session, site));
  Stream& server = *session.server.stream;
  CO_TRY(co_await server.Write(session.client.buffered().substr(0, kPostgresRequestBytes),
                               &session.guard));
  session.client.Consume(kPostgresRequestBytes);
  server.SetDeadline(Clock::now() + session.services.timeouts.head);
  if (server.buffered().empty()) CO_TRY(co_await server.FillMore());
  CO_TRY(co_await session.client.Write(server.buffered(), &session.guard));
  server.Consume(server.buffered().size());
  session.guard = Guard();
  CO_SUCCEED;
}

Task<> TunnelToAddress(Session& session, Site site) {
  CO_TRY(co_await PrepareTunnel(session, site));
  co_return co_await Tunnel(session, nullptr, nullptr);
}

}  // namespace

Task<> RefuseAfterFirstBytes(Session& session, Error error) {
  const bool speaks = co_await ClientSpeaksWithin(session.client, kShortWait);
  Result<FirstBytes> first = FirstBytes();
  if (speaks) first = co_await AwaitFirstBytes(session);
  co_return co_await RefuseIn(first ? first->protocol : Protocol::kOther, session,
                              std::move(error));
}

Task<> Route(Session& session, Site site) {
  if (site.host() == nullptr) co_return co_await TunnelToAddress(session, std::move(site));
  bool speaks = site.is_inspected();
  if (!speaks && !session.server.stream)
    speaks = co_await ClientSpeaksWithin(session.client, kClientsTurn);
  if (!speaks && !session.server.stream) {
    Result<> dialled = co_await Dial(session, site);
    // An upstream proxy may yet take plain HTTP, for which it has refused a tunnel.
    if (!dialled && dialled.error().code == Code::kIoError && session.services.upstream_proxy)
      speaks = co_await ClientSpeaksWithin(session.client, kShortWait);
    if (!dialled && !speaks)
      co_return co_await RefuseAfterFirstBytes(session, std::move(dialled.error()));
  }
  if (!speaks) {
    session.guard.site = site.permit;
    CO_ASSIGN(speaks, co_await ClientSpeaksFirst(session));
    session.guard.site = nullptr;
  }
  constexpr int kMostPostgresRequests = 2;  // For GSSAPI, and then for TLS.
  for (int requests = 0; requests <= kMostPostgresRequests; ++requests) {
    Result<FirstBytes> first = FirstBytes();
    if (speaks) first = co_await AwaitFirstBytes(session);
    if (!first) co_return co_await RefuseIn(Protocol::kTls, session, std::move(first.error()));
    const Protocol protocol = first->protocol;
    if (protocol == Protocol::kTls)
      co_return co_await RouteTls(session, std::move(site), *first, requests == 0);
    site.permit->RequireConnect();
    if (protocol == Protocol::kHttp1) co_return co_await ForwardHttp1(session, std::move(site));
    if (protocol == Protocol::kPostgres) {
      CO_TRY(co_await PassPostgresRequest(session, site));
      continue;
    }
    Result<> ready = co_await PrepareTunnel(session, site);
    std::optional<Error> failure;
    if (!ready) failure = ready.error();
    if (protocol == Protocol::kHttp2)
      co_return co_await ForwardHttp2(session, std::move(site), std::move(failure));
    CO_TRY(std::move(ready));
    co_return co_await Tunnel(session, Watch(session, site), nullptr);
  }
  co_return Fail(Code::kBadRequest, "the client asks again and again to start encryption");
}

Task<> RouteHeldAddress(Session& session, Scope address, HostScope name) {
  const bool speaks = co_await ClientSpeaksWithin(session.client, kShortWait);
  Result<FirstBytes> first = FirstBytes();
  if (speaks) first = co_await AwaitFirstBytes(session);
  if (first && first->protocol == Protocol::kTls && CarriesHttp(*first)) {
    Result<Site> site = Fail(Code::kBadRequest, "it names no host");
    if (Result<Scope> named = NamedBy(*first, name))
      site = co_await Authorise(session, std::move(*named), kAskConnect, Occasion::kQuiet);
    if (site && !site->permit->answer()->credentials.empty())
      co_return co_await EndTls(session, std::move(*site), *first);
  }
  session.client.Resume();
  CO_ASSIGN(Site site, co_await Authorise(session, std::move(address), kAskTunnel));
  co_return co_await TunnelToAddress(session, std::move(site));
}

}  // namespace capfence::broker
