#include "broker/stages/exchange.h"

#include <poll.h>

#include "broker/stages/dial.h"
#include "broker/stages/rewrite.h"
#include "broker/stages/tunnel.h"
#include "broker/wire/problems.h"
#include "broker/wire/reply_filter.h"
#include "broker/wire/websocket.h"

namespace capfence::broker {
namespace {

// A server that ignored the body of one of these would take it for the next request.
bool MayIgnoreBody(const Head& request) {
  const bool has_body = request.chunked || request.length.value_or(0) != 0;
  return has_body && request.method != "POST" && request.method != "PUT" &&
         request.method != "PATCH";
}

// The protocol that the client may switch to, or nothing. Any that could carry requests that the
// broker doesn't see is left out.
std::string UpgradeIn(const Head& request, const Site& site) {
  if (request.Find("Upgrade") == nullptr || request.version < 11 ||
      !request.HasToken("Connection", "upgrade"))
    return "";
  const std::vector<std::string> wanted = request.Tokens("Upgrade");
  const bool is_allowed = wanted.size() == 1 && (site.has_tls ? wanted[0] == "websocket"
                                                              : !wanted[0].starts_with("h2") &&
                                                                    !wanted[0].starts_with("tls") &&
                                                                    !wanted[0].starts_with("http"));
  return is_allowed ? *request.Find("Upgrade") : "";
}

void RemoveFromTrailers(Fields& trailers) {
  Head head{.fields = std::move(trailers)};
  head.RemoveHopByHop();
  head.Remove("Host");
  trailers = std::move(head.fields);
}

Failure AsBadReply(Error error) {
  return Failure(error.code == Code::kIoError ? std::move(error) : BadReply(error.detail));
}

class Exchange {
 public:
  Exchange(Session& session, MessageReader& request, bool is_proxy)
      : session_(session),
        client_(session.client),
        request_(request),
        is_proxy_(is_proxy),
        upload_(session.services.executor) {}

  Task<bool> Run(Site& site, std::string host, bool is_first) {
    CO_TRY(co_await Prepare(site, std::move(host)));
    Result<bool> goes_on = co_await Forward();
    if (upload_.is_running()) {  // The reply didn't wait for all of the request.
      client_.Interrupt();
      server().Interrupt();
      co_await upload_.Join();
    }
    session_.awaits_reply = false;
    if (!goes_on && has_replied_) session_.Cut();
    if (goes_on && reuses_server_) co_return goes_on;
    session_.server = ServerConnection();
    if (goes_on || has_replied_) co_return goes_on.value_or(false);
    if (upload_failure_) co_return Failure(std::move(*upload_failure_));
    // The server has closed a kept connection. The client will know whether it is safe to try
    // again.
    if (!is_first && had_server_ && !has_heard_ &&
        FactOf(goes_on.error(), "errno") != "ETIMEDOUT" && goes_on.error().code == Code::kIoError)
      co_return false;
    co_return goes_on;
  }

 private:
  Stream& server() { return *session_.server.stream; }

  Task<> Prepare(Site& site, std::string host) {
    Head& head = request_.head();
    keeps_client_ = request_.keeps_alive();
    upgrade_ = UpgradeIn(head, site);
    head.RemoveHopByHop();
    head.Remove("Host");
    CO_ASSIGN(Guard guard, co_await JudgeRequest(session_, site, head, host));
    // A kept connection that has anything to say has been closed, or is out of step.
    if (session_.server.is_kept && (!server().buffered().empty() || server().Has(POLLIN)))
      session_.server = ServerConnection();
    had_server_ = session_.server.stream != nullptr;
    if (!had_server_ && site.has_tls)
      CO_TRY(co_await DialWithTls(session_, site,
                                  std::vector<std::string>(1, std::string(kAlpnHttp1))));
    if (!had_server_ && !site.has_tls)
      CO_TRY(co_await Dial(session_, site, Traffic::kPlainRequests));
    if (session_.server.permit) guard.others.push_back(session_.server.permit);
    if (!guard.IsSettled()) CO_TRY(co_await guard.Check());
    if (session_.server.takes_whole_urls && head.method == "TRACE")
      co_return Fail(Code::kMethodNotAllowed,
                     "TRACE would show what is said to the upstream proxy");
    CO_ASSIGN(swaps_, RewriteRequest(site, guard, head));
    session_.guard = std::move(guard);
    AddOwnFields(head, site, std::move(host));
    CO_SUCCEED;
  }

  void AddOwnFields(Head& head, const Site& site, std::string host) {
    if (session_.server.takes_whole_urls) {
      // The upstream proxy goes by the URL, so that has the site that was judged.
      head.target = fmt::format("http://{}{}", site.text, head.target == "*" ? "" : head.target);
      const std::string& authorization = session_.services.upstream_proxy->authorization;
      if (!authorization.empty()) head.fields.push_back({"Proxy-Authorization", authorization});
    }
    head.fields.insert(head.fields.begin(), {"Host", std::move(host)});
    AddVia(head);
    if (!upgrade_.empty()) {
      head.fields.insert(head.fields.end(), {{"Connection", "Upgrade"}, {"Upgrade", upgrade_}});
    } else if (MayIgnoreBody(head)) {
      head.fields.push_back({"Connection", "close"});
    }
  }

  void AddVia(Head& head) const {
    if (is_proxy_)
      head.fields.push_back({"Via", head.version < 11 ? "1.0 capfence" : "1.1 capfence"});
  }

  // Appends as much of the request's body as has been read.
  Result<> TakeUpload(std::string& out) {
    std::string part;
    CF_ASSIGN(const size_t taken, request_.ReadBody(client_.buffered(), part));
    client_.Consume(taken);
    AppendBody(request_.head(), part, out);
    if (!request_.done()) return {};
    RemoveFromTrailers(request_.trailers());
    AppendEnd(request_.head(), request_.trailers(), out);
    return {};
  }

  void NoteProgress() {
    if (!has_replied_) server().SetDeadline(Clock::now() + session_.services.timeouts.reply);
    session_.awaits_reply = request_.done();
  }

  // It runs beside the reading of the reply, which may be 100 Continue, or a refusal that comes
  // early.
  Task<> Upload(std::string out) {
    while (true) {
      Result<> written = co_await server().Write(out, &session_.guard);
      // The server may have said why it stopped reading.
      if (!written && written.error().code == Code::kIoError) CO_SUCCEED;
      CO_TRY(std::move(written));
      NoteProgress();
      is_uploaded_ = request_.done();
      if (is_uploaded_) CO_SUCCEED;
      CO_TRY(co_await client_.FillMore());
      out.clear();
      CO_TRY(TakeUpload(out));
    }
  }

  Task<> SendRequest() {
    constexpr size_t kFitsAnySocket = 4096;
    std::string out;
    out.reserve(kFitsAnySocket / 4);
    AppendHead(request_.head(), out);
    CO_TRY(TakeUpload(out));
    NoteProgress();
    if (request_.done() && out.size() <= kFitsAnySocket) {
      is_uploaded_ = true;
      co_return co_await server().Write(out, &session_.guard);
    }
    upload_.Start(Upload(std::move(out)), [this](Error error) {
      if (FactOf(error, "errno") != "ECANCELED") upload_failure_ = std::move(error);
      server().Interrupt();
    });
    CO_SUCCEED;
  }

  Task<bool> Forward() {
    CO_TRY(co_await SendRequest());
    const Head& request = request_.head();
    while (true) {
      MessageReader reply(request.method == "HEAD" ? MessageReader::Kind::kReplyWithoutBody
                                                   : MessageReader::Kind::kReply);
      Result<> read = co_await ReadHead(server(), reply);
      has_heard_ = has_heard_ || reply.has_head() || !server().buffered().empty();
      if (!read) co_return AsBadReply(std::move(read.error()));
      Head& head = reply.head();
      if (head.status < 100 || head.status > 599)
        co_return Failure(BadReply("it has no valid status"));
      if (head.status == 101) co_return co_await SwitchProtocols(head);
      head.RemoveHopByHop();
      if (head.status >= 200) co_return co_await Download(reply);
      CO_TRY(ReplyFilter::For(head, swaps_));
      std::string out;
      if (request.version >= 11) AppendHead(head, out);
      CO_TRY(co_await client_.Write(out, &session_.guard));
    }
  }

  // Says in the head how the client will find the end of the body.
  void Frame(MessageReader& reply) {
    Head& head = reply.head();
    const bool has_body =
        request_.head().method != "HEAD" && head.status != 204 && head.status != 304;
    head.chunked = has_body && !head.length && request_.head().version >= 11;
    keeps_client_ = keeps_client_ && request_.done() &&
                    (!has_body || head.length || head.chunked) &&
                    (is_proxy_ || reply.keeps_alive());
    AddVia(head);
    if (!keeps_client_) head.fields.push_back({"Connection", "close"});
    if (keeps_client_ && request_.head().version < 11)
      head.fields.push_back({"Connection", "keep-alive"});
  }

  Task<bool> Download(MessageReader& reply) {
    Head& head = reply.head();
    // The upstream proxy's own page of an error may quote the request, with its password.
    if (session_.server.takes_whole_urls && head.status >= 400 &&
        head.Find("Content-Encoding") == nullptr)
      swaps_ = session_.services.upstream_proxy->swaps;
    CO_ASSIGN(ReplyFilter filter, ReplyFilter::For(head, swaps_));
    Frame(reply);
    server().SetDeadline(kNoDeadline);
    std::string out;
    std::string raw;
    std::string filtered;
    AppendHead(head, out);
    for (std::string_view rest; true; out.clear()) {
      if (rest.empty() && !filter.has_more()) {
        raw.clear();
        Result<size_t> taken = reply.ReadBody(server().buffered(), raw);
        if (!taken) co_return AsBadReply(std::move(taken.error()));
        server().Consume(*taken);
        rest = raw;
      }
      filtered.clear();
      CO_TRY(filter.Feed(rest, filtered));
      const bool has_more = !rest.empty() || filter.has_more();
      const bool is_last = reply.done() && !has_more;
      if (is_last) CO_TRY(filter.Finish(reply.trailers(), filtered));
      AppendBody(head, filtered, out);
      if (is_last) AppendEnd(head, reply.trailers(), out);
      if (!session_.guard.IsSettled()) CO_TRY(co_await session_.guard.Check());
      has_replied_ = true;
      CO_TRY(co_await client_.Write(out, &session_.guard));
      if (is_last) break;
      if (has_more) {
        co_await Yield(session_.services.executor);
        continue;
      }
      CO_ASSIGN(const bool is_open, co_await server().Fill());
      if (!is_open) CO_TRY(reply.ReadEnd());
    }
    // The last write of the upload may be done, and not yet have said so.
    if (upload_.is_running() && is_uploaded_) co_await upload_.Join();
    reuses_server_ = session_.server.is_kept =
        reply.keeps_alive() && is_uploaded_ && !MayIgnoreBody(request_.head());
    co_return keeps_client_;
  }

  Task<bool> SwitchProtocols(Head& head) {
    const std::string* chosen = head.Find("Upgrade");
    if (chosen == nullptr || upgrade_.empty() || !SameName(*chosen, upgrade_) || !request_.done())
      co_return Failure(BadReply("it switches to a protocol that was not asked for"));
    co_await upload_.Join();
    head.RemoveHopByHop();
    head.Set("Connection", "Upgrade");
    head.Set("Upgrade", upgrade_);
    CO_TRY(ReplyFilter::For(head, swaps_));
    std::string out;
    AppendHead(head, out);
    has_replied_ = true;
    session_.awaits_reply = false;
    CO_TRY(co_await client_.Write(out, &session_.guard));
    Filter inward;
    if (swaps_) {
      inward = [frames = WebSocketFilter(swaps_), &out](std::string_view bytes) mutable {
        out.clear();
        return frames.Feed(bytes, out).map([&] { return std::string_view(out); });
      };
    }
    CO_TRY(co_await Tunnel(session_, nullptr, std::move(inward)));
    co_return false;
  }

  Session& session_;
  Stream& client_;
  MessageReader& request_;
  bool is_proxy_;
  std::string upgrade_;
  std::shared_ptr<const Swaps> swaps_;
  TaskGroup upload_;
  std::optional<Error> upload_failure_;
  bool had_server_ = false, is_uploaded_ = false, has_heard_ = false, has_replied_ = false;
  bool keeps_client_ = false, reuses_server_ = false;
};

}  // namespace

Task<bool> ForwardRequest(Session& session, Site& site, MessageReader& request, std::string host,
                          ClientKind kind, bool is_first) {
  Exchange exchange(session, request, kind == ClientKind::kOfProxy);
  co_return co_await exchange.Run(site, std::move(host), is_first);
}

}  // namespace capfence::broker
