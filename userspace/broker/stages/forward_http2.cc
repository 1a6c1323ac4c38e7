#include "broker/stages/forward_http2.h"

#include <deque>

#include "base/problem.h"
#include "broker/stages/rewrite.h"
#include "broker/wire/http2.h"
#include "broker/wire/problems.h"
#include "broker/wire/reply_filter.h"

namespace capfence::broker {
namespace {

// The part of a body that has been received and not yet passed on. Flow control bounds it.
struct Body {
  std::string_view rest() const { return std::string_view(bytes).substr(taken); }
  void Take(size_t count) {
    taken += count;
    if (taken > bytes.size() / 2) bytes.erase(0, std::exchange(taken, 0));
  }

  std::string bytes;
  size_t taken = 0;
  bool is_complete = false;
  Fields trailers;
};

// A request and its reply. A stream is 0 before it is opened, and after it has closed.
struct Call {
  int32_t client_stream = 0, server_stream = 0;
  int32_t download_stream = 0;  // The server's, kept for acknowledging what is left when it closes.
  Head request;
  Guard guard;
  std::shared_ptr<const Swaps> swaps;
  Body upload, download, filtered;
  std::optional<ReplyFilter> filter;
  Clock::time_point waits_since = Clock::now();  // For its reply.
  bool has_reply = false, has_sent_reply = false, drops_upload = false, is_aborted = false;
};

class Http2Connection final : Http2End::Handler {
 public:
  Http2Connection(Session& session, Site site, std::optional<Error> failure)
      : session_(session), site_(std::move(site)), failure_(std::move(failure)) {}

  Task<> Run() {
    Stream& client = session_.client;
    client.SetDeadline(kNoDeadline);
    session_.guard.site = site_.permit;
    if (session_.server.permit) session_.guard.others.push_back(session_.server.permit);
    session_.on_tick = [this] {
      if (EndWhatIsOverdue() || FindUnsettled(Occasion::kIdle)) changed_.Notify();
    };
    TaskGroup tasks(session_.services.executor);
    const std::function<void(Error)> stop = [this](const Error&) { Stop(); };
    const std::function<void(Error)> lose_server = [this](Error error) {
      LoseServer(std::move(error));
    };
    tasks.Start(Read(client, to_client_), stop);
    tasks.Start(AdmitCalls(), stop);
    if (Stream* server = session_.server.stream.get()) {
      tasks.Start(Read(*server, to_server_), lose_server);
      tasks.Start(Write(*server, to_server_), lose_server);
    }
    Result<> served = co_await Write(client, to_client_);
    Stop();
    co_await tasks.Join();
    session_.on_tick = nullptr;
    CO_TRY(std::move(served));
    co_await client.WriteLast("");
    CO_SUCCEED;
  }

 private:
  using SharedCall = std::shared_ptr<Call>;

  void Stop() {
    is_stopped_ = true;
    session_.client.Interrupt();
    if (session_.server.stream) session_.server.stream->Interrupt();
    changed_.Notify();
  }

  // It ends only by failing.
  Task<> Read(Stream& stream, Http2End& end) {
    while (true) {
      const std::string_view bytes = stream.buffered();
      stream.Consume(bytes.size());
      CO_TRY(end.Receive(bytes));
      changed_.Notify();
      CO_TRY(co_await stream.FillMore());
    }
  }

  // Each call's permits are checked just before its bytes are taken.
  Task<> Write(Stream& stream, Http2End& end) {
    for (std::string out; !is_stopped_ && (&end == &to_client_ || !failure_); out.clear()) {
      const Occasion occasion = end.wants_to_send() ? Occasion::kTransfer : Occasion::kIdle;
      if (const SharedCall call = FindUnsettled(occasion)) {
        const Guard guard = call->guard;
        Result<> allowed = co_await guard.Check(occasion);
        if (!allowed) Abort(*call, std::move(allowed.error()));
        continue;
      }
      CO_TRY(end.Send(out));
      if (!out.empty() || std::exchange(has_news_, false)) changed_.Notify();
      if (out.empty() && end.is_over()) break;
      if (out.empty()) {
        co_await changed_.Wait();
      } else {
        CO_TRY(co_await stream.Write(out, &session_.guard));
        co_await Yield(session_.services.executor);
      }
    }
    if (&end == &to_server_)
      co_return Fail(Code::kBadRequest, "the server has ended the connection");
    CO_SUCCEED;
  }

  bool EndWhatIsOverdue() {
    const Timeouts& timeouts = session_.services.timeouts;
    const Clock::time_point now = Clock::now();
    if (!by_client_.empty()) last_call_ = now;
    bool any = now > last_call_ + timeouts.idle;
    if (any) GoAway();
    for (const auto& [stream, call] : by_client_) {
      if (!call->upload.is_complete || call->has_reply) call->waits_since = now;
      if (now < call->waits_since + timeouts.reply) continue;
      Abort(*call, IoError(ETIMEDOUT, "read from the server"));
      any = true;
    }
    return any;
  }

  SharedCall FindUnsettled(Occasion occasion) const {
    for (const auto& [stream, call] : by_client_) {
      if (!call->guard.IsSettled(occasion)) return call;
    }
    return nullptr;
  }

  Task<> AdmitCalls() {
    while (!is_stopped_) {
      if (waiting_.empty()) {
        co_await changed_.Wait();
        continue;
      }
      const SharedCall call = waiting_.front();
      waiting_.pop_front();
      Result<> admitted = co_await Admit(call);
      if (!admitted) Abort(*call, std::move(admitted.error()));
      if (failure_) GoAway();
      changed_.Notify();
    }
    CO_SUCCEED;
  }

  Task<> Admit(SharedCall call) {
    Head& request = call->request;
    const std::string* found = request.Find("host");
    const std::string host = found != nullptr ? *found : site_.text;
    const auto is_other_host = [&](const Field& field) {
      return field.name == "host" && field.value != host;
    };
    if (std::ranges::any_of(request.fields, is_other_host))
      co_return Fail(Code::kBadRequest, "the request's host and :authority differ");
    request.Set("host", host);
    CO_ASSIGN(Guard guard, co_await JudgeRequest(session_, site_, request, host));
    if (call->client_stream == 0 || call->is_aborted) CO_SUCCEED;
    if (failure_ && !has_heard_) co_return Failure(*failure_);
    CO_ASSIGN(call->swaps, RewriteRequest(site_, guard, request));
    call->guard = std::move(guard);
    const Body& upload = call->upload;
    const bool has_body = !upload.is_complete || !upload.rest().empty() || !upload.trailers.empty();
    call->server_stream = call->download_stream =
        failure_ ? 0 : to_server_.SendRequest(request, site_.has_tls, has_body);
    request.fields = Fields();
    if (call->server_stream == 0) Reset(*call, StreamError::kRefused);
    if (call->server_stream != 0) by_server_[call->server_stream] = call;
    CO_SUCCEED;
  }

  void GoAway() {
    if (!std::exchange(has_gone_away_, true)) to_client_.GoAway();
  }

  void LoseServer(Error error) {
    if (failure_ || is_stopped_) return;
    failure_ = error.code == Code::kBadRequest ? BadReply(error.detail) : std::move(error);
    session_.server.stream->Interrupt();
    for (const auto& [stream, call] : std::exchange(by_server_, {})) {
      call->server_stream = 0;
      if (!call->download.is_complete) Abort(*call, *failure_);
      DropUpload(*call);
    }
    if (has_heard_ || !by_client_.empty()) GoAway();
    changed_.Notify();
  }

  // The client is told to stop sending only once it has the reply.
  void DropUpload(Call& call) {
    call.drops_upload = true;
    if (call.client_stream == 0) return;
    to_client_.Acknowledge(call.client_stream, call.upload.rest().size());
    call.upload.Take(call.upload.rest().size());
    if (call.has_sent_reply && !call.upload.is_complete)
      to_client_.Reset(call.client_stream, StreamError::kNone);
  }

  // Ends the call's part at the server, and drops what has not been passed on.
  void Abandon(Call& call) {
    call.is_aborted = true;
    call.guard = Guard();
    if (call.server_stream != 0) to_server_.Reset(call.server_stream, StreamError::kCancel);
    by_server_.erase(std::exchange(call.server_stream, 0));
    to_server_.Acknowledge(call.download_stream, call.download.rest().size());
    call.download = call.filtered = Body();
    call.filter.reset();
    DropUpload(call);
    has_news_ = true;
  }

  void Reset(Call& call, StreamError error) {
    Abandon(call);
    if (call.client_stream != 0) to_client_.Reset(call.client_stream, error);
  }

  void Abort(Call& call, Error error) {
    if (call.is_aborted) return;
    if (call.has_reply || call.client_stream == 0) return Reset(call, StreamError::kInternal);
    Abandon(call);
    error = session_.Reported(std::move(error));
    call.has_reply = call.filtered.is_complete = true;
    call.filtered.bytes = ProblemText(error);
    to_client_.SendReply(call.client_stream, ProblemHead(error), call.request.method != "HEAD");
  }

  SharedCall Find(const Http2End& end, int32_t stream) const {
    const auto& calls = &end == &to_client_ ? by_client_ : by_server_;
    const auto found = calls.find(stream);
    return found != calls.end() ? found->second : nullptr;
  }

  void OnHead(Http2End& end, int32_t stream, Head head, bool is_last) override {
    SharedCall call = Find(end, stream);
    if (!head.method.empty()) {
      call = by_client_[stream] =
          std::make_shared<Call>(Call{.client_stream = stream, .request = std::move(head)});
      waiting_.push_back(call);
      last_call_ = call->waits_since;
    } else if (call && head.status == 0) {
      (&end == &to_client_ ? call->upload : call->download).trailers = std::move(head.fields);
    } else if (call) {
      has_heard_ = true;
      Result<ReplyFilter> filter = ReplyFilter::For(head, call->swaps);
      if (!filter) return Abort(*call, std::move(filter.error()));
      call->filter = std::move(*filter);
      call->has_reply = head.status >= 200;
      to_client_.SendReply(call->client_stream, head, !is_last);
    }
  }

  void OnBody(Http2End& end, int32_t stream, std::string_view bytes) override {
    const SharedCall call = Find(end, stream);
    const bool is_upload = &end == &to_client_;
    if (!call || (is_upload && call->drops_upload)) return end.Acknowledge(stream, bytes.size());
    (is_upload ? call->upload : call->download).bytes += bytes;
    is_upload ? to_server_.Resume(call->server_stream) : to_client_.Resume(call->client_stream);
  }

  void OnEnd(Http2End& end, int32_t stream) override {
    const SharedCall call = Find(end, stream);
    if (!call) return;
    (&end == &to_client_ ? call->upload : call->download).is_complete = true;
    OnBody(end, stream, "");
  }

  void OnSentEnd(Http2End& end, int32_t stream) override {
    const SharedCall call = &end == &to_client_ ? Find(end, stream) : nullptr;
    if (!call) return;
    call->has_sent_reply = true;
    if (call->drops_upload) DropUpload(*call);
  }

  void OnClose(Http2End& end, int32_t stream, StreamError error) override {
    const SharedCall call = Find(end, stream);
    if (!call) return;
    has_news_ = true;
    if (&end == &to_server_) {
      by_server_.erase(std::exchange(call->server_stream, 0));
      if (call->download.is_complete) return DropUpload(*call);
      return Reset(*call, error == StreamError::kNone ? StreamError::kInternal : error);
    }
    by_client_.erase(stream);
    std::erase(waiting_, call);
    to_client_.Acknowledge(std::exchange(call->client_stream, 0), call->upload.rest().size());
    Abandon(*call);
  }

  void OnGoAway(Http2End& end) override {
    if (&end == &to_server_) GoAway();
  }

  // Filters more of the reply, if all that was filtered has been sent.
  Result<> FilterDownload(Call& call) {
    Body& download = call.download;
    Body& filtered = call.filtered;
    while (filtered.rest().empty() && (!download.rest().empty() || call.filter->has_more())) {
      std::string_view rest = download.rest();
      CF_TRY(call.filter->Feed(rest, filtered.bytes));
      to_server_.Acknowledge(call.download_stream, download.rest().size() - rest.size());
      download.Take(download.rest().size() - rest.size());
      has_news_ = true;
    }
    if (!download.is_complete || !download.rest().empty() || call.filter->has_more()) return {};
    filtered.trailers = std::move(download.trailers);
    filtered.is_complete = true;
    return call.filter->Finish(filtered.trailers, filtered.bytes);
  }

  Http2End::Output TakeOutput(Http2End& end, int32_t stream, char* room, size_t size) override {
    const SharedCall call = Find(end, stream);
    if (!call) return {};
    const bool is_upload = &end == &to_server_;
    if (!is_upload && call->filter && !call->filtered.is_complete) {
      if (Result<> filtered = FilterDownload(*call); !filtered)
        Abort(*call, std::move(filtered.error()));
    }
    Body& body = is_upload ? call->upload : call->filtered;
    const size_t bytes = body.rest().copy(room, size);
    body.Take(bytes);
    if (is_upload) to_client_.Acknowledge(call->client_stream, bytes);
    if (!body.is_complete || !body.rest().empty()) return {bytes};
    return {bytes, true, std::move(body.trailers)};
  }

  Session& session_;
  Site site_;
  std::optional<Error> failure_;  // Why there is no server.
  Http2End to_client_{Http2End::Role::kServer, *this};
  Http2End to_server_{Http2End::Role::kClient, *this};
  std::map<int32_t, SharedCall> by_client_, by_server_;
  std::deque<SharedCall> waiting_;  // To be judged.
  Signal changed_{session_.services.executor};
  Clock::time_point last_call_ = Clock::now();
  bool has_news_ = false;  // For the other end, from a handler that ran while nothing was sent.
  bool has_heard_ = false, has_gone_away_ = false, is_stopped_ = false;
};

}  // namespace

Task<> ForwardHttp2(Session& session, Site site, std::optional<Error> failure) {
  Http2Connection connection(session, std::move(site), std::move(failure));
  co_return co_await connection.Run();
}

}  // namespace capfence::broker
