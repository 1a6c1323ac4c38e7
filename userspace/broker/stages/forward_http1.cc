#include "broker/stages/forward_http1.h"

#include "broker/stages/exchange.h"
#include "broker/wire/problems.h"
#include "policy/destination.h"
#include "policy/scope_text.h"

namespace capfence::broker {
namespace {

// Takes the authority out of a request's target, or else from its Host.
Result<std::string> TakeHost(Head& request, const std::optional<AbsoluteTarget>& absolute,
                             const Site* site) {
  if (request.Count("Host") > 1) return Fail(Code::kBadRequest, "the request has Host twice");
  if (absolute) {
    const bool is_for_server =
        request.method == "OPTIONS" && request.target.ends_with(absolute->authority);
    request.target = is_for_server ? "*" : absolute->rest;
    return absolute->authority;
  }
  if (site == nullptr)
    return Fail(Code::kBadRequest, "this is a proxy: use CONNECT, or a whole URL");
  if (const std::string* host = request.Find("Host"); host != nullptr && !host->empty())
    return *host;
  return site->text;
}

class Http1Connection {
 public:
  Http1Connection(Session& session, std::optional<Site> site, std::optional<Error> failure)
      : session_(session), is_proxy_(!site), site_(std::move(site)), failure_(std::move(failure)) {}

  Task<std::optional<std::string>> Run() {
    Stream& client = session_.client;
    for (bool is_first = true; !connect_target_; is_first = false) {
      // Between requests it needs only the site, so that losing a secret costs no more than a
      // request.
      session_.guard = Guard();
      if (!is_proxy_) session_.guard.site = site_->permit;
      const Timeouts& timeouts = session_.services.timeouts;
      client.SetDeadline(Clock::now() + (is_first ? timeouts.head : timeouts.idle));
      if (client.buffered().empty()) {
        const Result<bool> has_more = co_await client.Fill();
        if (!has_more.value_or(false)) break;
      }
      session_.guard.site = nullptr;
      Result<bool> goes_on = co_await ServeRequest(is_first);
      if (goes_on.value_or(false)) continue;
      session_.guard = Guard();
      session_.server = ServerConnection();
      std::string last =
          goes_on ? "" : ProblemResponse(session_.Reported(std::move(goes_on.error())));
      co_await client.WriteLast(std::move(last));
      break;
    }
    co_return connect_target_;
  }

 private:
  Task<bool> ServeRequest(bool is_first) {
    MessageReader request(MessageReader::Kind::kRequest);
    session_.client.SetDeadline(Clock::now() + session_.services.timeouts.head);
    Result<> read = co_await ReadHead(session_.client, request);
    if (!read && read.error().code == Code::kIoError)
      co_return Fail(Code::kBadRequest, "the request took too long, or was cut short");
    CO_TRY(std::move(read));
    session_.client.SetDeadline(kNoDeadline);
    Head& head = request.head();
    if (is_proxy_ && head.method == "CONNECT") {
      session_.server = ServerConnection();
      connect_target_ = head.target;
      co_return true;
    }
    const std::optional<AbsoluteTarget> absolute =
        head.target.starts_with('/') ? std::nullopt : ParseAbsoluteTarget(head.target);
    CO_ASSIGN(std::string host, TakeHost(head, absolute, is_proxy_ ? nullptr : &*site_));
    if (is_proxy_) CO_TRY(co_await ChooseSite(*absolute));
    if (failure_) co_return Failure(std::move(*failure_));
    co_return co_await ForwardRequest(session_, *site_, request, std::move(host),
                                      is_proxy_ ? ClientKind::kOfProxy : ClientKind::kOfSite,
                                      is_first);
  }

  // Some clients send an https URL to their proxy, and leave TLS to that.
  Task<> ChooseSite(const AbsoluteTarget& target) {
    if (site_ && site_->checked_host == target.authority && site_->has_tls == target.tls)
      CO_SUCCEED;
    session_.server = ServerConnection();
    CO_ASSIGN(Scope destination,
              ParseAuthority(target.authority, target.tls ? kHttpsPort : kHttpPort));
    CO_ASSIGN(site_, co_await Authorise(session_, std::move(destination),
                                        target.tls ? kAskConnect : kAskTunnel));
    if (target.tls && site_->host() == nullptr)
      co_return Fail(Code::kBadRequest, "for TLS to an address, use CONNECT");
    site_->has_tls = target.tls;
    site_->checked_host = target.authority;
    CO_SUCCEED;
  }

  Session& session_;
  bool is_proxy_;
  std::optional<Site> site_;
  std::optional<Error> failure_;
  std::optional<std::string> connect_target_;
};

}  // namespace

Task<> ForwardHttp1(Session& session, Site site, std::optional<Error> failure) {
  Http1Connection connection(session, std::move(site), std::move(failure));
  CO_TRY(co_await connection.Run());
  CO_SUCCEED;
}

Task<std::optional<std::string>> ForwardProxyRequests(Session& session) {
  Http1Connection connection(session, std::nullopt, std::nullopt);
  co_return co_await connection.Run();
}

}  // namespace capfence::broker
