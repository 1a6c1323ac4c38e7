#include "broker/stages/rewrite.h"

#include "base/text.h"
#include "broker/wire/reply_filter.h"
#include "policy/destination.h"
#include "policy/scope_text.h"

namespace capfence::broker {
namespace {

std::string_view PathIn(std::string_view target) {
  return target == "*" ? "/" : target.substr(0, target.find('?'));
}

void TakeCredentials(Site& site) {
  const SharedAnswer& answer = site.permit->answer();
  if (std::exchange(site.credentials_from, answer) != answer)
    site.credentials.Update(answer->credentials);
}

// One address may serve many names, so the sandbox must hold the one that it asks for too. Gives
// the permit for that, or null if it is the site's own.
Task<SharedPermit> CheckHost(Session& session, Site& site, const std::string& host) {
  const uint16_t port = PortOf(site.destination);
  CO_ASSIGN(Scope named, ParseAuthority(host, port));
  // A port may be forwarded to another, and then Host has the first.
  if (auto* name = std::get_if<HostScope>(&named); name != nullptr && !site.has_tls)
    name->first_port = name->last_port = port;
  if (named == site.destination || (!site.has_tls && FormatScope(named) == session.peer)) {
    site.checked_host = host;
    co_return SharedPermit();
  }
  CO_ASSIGN(const Site other,
            co_await Authorise(session, std::move(named), site.has_tls ? kAskConnect : kAskTunnel));
  if (!site.has_tls) co_return other.permit;
  co_return MakeFailure(
      Code::kBadRequest,
      fmt::format("this connection is to {}, and not to {}", site.text, Quote(host)),
      std::vector<Fact>(1, Fact{"status", uint64_t{421}}));
}

// The server must get the very method and path that a rule is asked about.
Result<> MakeUnambiguous(Head& request, const Site& site) {
  constexpr size_t kLongestPath = 8192;
  const std::string_view path = PathIn(request.target);
  if (path.size() > kLongestPath)
    return Fail(Code::kLimit, "under a rule of net:http, a path has at most {} bytes",
                kLongestPath);
  const Result<HttpScope> judged =
      ParseHttpRequest(fmt::format("{} https://{}{}", request.method, site.text, path));
  if (!judged)
    return Fail(Code::kBadRequest, "no rule can judge this request: {}", judged.error().detail);
  if (judged->method != request.method)
    return Fail(Code::kBadRequest, "under a rule of net:http, a method is in capitals");
  if (request.target != "*") request.target.replace(0, path.size(), judged->path);
  for (const std::string_view name : {"X-HTTP-Method-Override", "X-HTTP-Method",
                                      "X-Method-Override", "X-Original-URL", "X-Rewrite-URL"}) {
    // Some servers take _ for -.
    const auto overrides = [&](Field field) {
      std::ranges::replace(field.name, '_', '-');
      return SameName(field.name, name);
    };
    if (std::ranges::any_of(request.fields, overrides))
      return Fail(Code::kBadRequest, "under a rule of net:http, a request can't have {}", name);
  }
  return {};
}

}  // namespace

Task<Guard> JudgeRequest(Session& session, Site& site, Head& request, std::string host) {
  if (request.method == "CONNECT")
    co_return Fail(Code::kMethodNotAllowed, "a connection to a host name can't be used as a proxy");
  if (!request.target.starts_with('/') && (request.target != "*" || request.method != "OPTIONS"))
    co_return Fail(Code::kBadRequest, "the request's target is not a path");
  Guard guard;
  guard.site = site.permit;
  if (!site.permit->IsSettled()) CO_TRY(co_await site.permit->Check());
  if (host.empty() || host != site.checked_host) {
    CO_ASSIGN(SharedPermit other, co_await CheckHost(session, site, host));
    if (other) guard.others.push_back(std::move(other));
  }
  if (site.has_tls) {
    if (site.permit->answer()->judges_requests) CO_TRY(MakeUnambiguous(request, site));
    guard.request = session.MakePermit(
        kAskRequest, (request.method + " https://" + site.text).append(PathIn(request.target)));
    TakeCredentials(site);
    for (std::string& secret : site.credentials.UsedBy(request))
      guard.others.push_back(session.MakePermit(kAskSecret, std::move(secret)));
  }
  CO_TRY(co_await guard.Check());
  co_return guard;
}

Result<std::shared_ptr<const Swaps>> RewriteRequest(Site& site, const Guard& guard, Head& request) {
  if (!site.has_tls) return nullptr;
  TakeCredentials(site);
  if (site.credentials.empty()) return nullptr;
  AskForPlainReply(request);
  // A secret that was granted a moment ago has not been judged for this request.
  return site.credentials.Insert(request, [&](const std::string& secret) {
    return std::ranges::any_of(
        guard.others, [&](const SharedPermit& one) { return one->IsFor(kAskSecret, secret); });
  });
}

}  // namespace capfence::broker
