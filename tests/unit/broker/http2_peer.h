// A client or a server of HTTP/2 that takes one step at a time.
#pragma once

#include <map>

#include "broker/wire/http2.h"
#include "tests/unit/broker/peer.h"

namespace capfence::broker {

class Http2Peer final : Http2End::Handler {
 public:
  struct Stream : Message {
    bool has_head = false, has_ended = false;
    std::optional<StreamError> closed;
    std::string unsent;
    std::optional<Fields> ending;
  };

  Http2Peer(Peer peer, Http2End::Role role) : peer_(std::move(peer)), end_(role, *this) { Flush(); }

  int32_t Request(const Head& head, bool has_body = false) {
    const int32_t stream = end_.SendRequest(head, true, has_body);
    Flush();
    return stream;
  }
  void Reply(int32_t stream, Fields fields = {}, unsigned status = 200) {
    end_.SendReply(stream, {.status = status, .fields = std::move(fields)}, true);
    Flush();
  }
  // With `trailers`, the body ends here.
  void Send(int32_t stream, std::string_view bytes, std::optional<Fields> trailers = std::nullopt) {
    streams_[stream].unsent += bytes;
    streams_[stream].ending = std::move(trailers);
    end_.Resume(stream);
    Flush();
  }
  void Cancel(int32_t stream) {
    end_.Reset(stream, StreamError::kCancel);
    Flush();
  }

  const Stream& Await(int32_t stream, const std::function<bool(Stream&)>& condition) {
    while (!condition(streams_[stream])) {
      const std::string bytes = peer_.HearSome();
      if (bytes.empty()) throw std::runtime_error("the connection has ended");
      Must(end_.Receive(bytes));
      Flush();
    }
    return streams_[stream];
  }
  const Stream& AwaitHead(int32_t stream) { return Await(stream, &Stream::has_head); }
  const Stream& AwaitEnd(int32_t stream) { return Await(stream, &Stream::has_ended); }
  const Stream& AwaitClose(int32_t stream) {
    return Await(stream, [](const Stream& one) { return one.closed.has_value(); });
  }

 private:
  void Flush() {
    for (std::string out; Must(end_.Send(out)), !out.empty(); out.clear()) peer_.Say(out);
  }
  void OnHead(Http2End&, int32_t stream, Head head, bool) override {
    Stream& one = streams_[stream];
    if (one.has_head) one.trailers = head.fields;
    if (!std::exchange(one.has_head, true)) one.head = std::move(head);
  }
  void OnBody(Http2End& end, int32_t stream, std::string_view bytes) override {
    streams_[stream].body += bytes;
    end.Acknowledge(stream, bytes.size());
  }
  void OnEnd(Http2End&, int32_t stream) override { streams_[stream].has_ended = true; }
  void OnClose(Http2End&, int32_t stream, StreamError error) override {
    streams_[stream].closed = error;
  }
  void OnSentEnd(Http2End&, int32_t) override {}
  void OnGoAway(Http2End&) override {}
  Http2End::Output TakeOutput(Http2End&, int32_t stream, char* room, size_t size) override {
    Stream& one = streams_[stream];
    const size_t bytes = one.unsent.copy(room, size);
    one.unsent.erase(0, bytes);
    if (!one.unsent.empty() || !one.ending) return {bytes};
    return {bytes, true, *one.ending};
  }

  Peer peer_;
  Http2End end_;
  std::map<int32_t, Stream> streams_;
};

}  // namespace capfence::broker
