// One end of an HTTP/2 connection, over nghttp2, in terms of heads and bodies. There is no I/O
// here.
#pragma once

#include "broker/wire/head.h"

struct nghttp2_session;

namespace capfence::broker {

inline constexpr uint32_t kMostStreams = 128;

// Codes of RFC 9113.
enum class StreamError : uint32_t { kNone = 0, kInternal = 2, kRefused = 7, kCancel = 8 };

class Http2End {
 public:
  // What a stream that is being sent has next.
  struct Output {
    size_t bytes = 0;
    bool is_last = false;
    Fields trailers;
  };

  // A handler may call any method of either end, but for Receive and Send.
  class Handler {
   public:
    virtual ~Handler() = default;
    // A request's authority is its field "host". Trailers are a head with only fields.
    virtual void OnHead(Http2End& end, int32_t stream, Head head, bool is_last) = 0;
    // The peer sends more only once these bytes have been passed to Acknowledge.
    virtual void OnBody(Http2End& end, int32_t stream, std::string_view bytes) = 0;
    virtual void OnEnd(Http2End& end, int32_t stream) = 0;
    virtual void OnClose(Http2End& end, int32_t stream, StreamError error) = 0;
    virtual void OnSentEnd(Http2End& end, int32_t stream) = 0;
    virtual void OnGoAway(Http2End& end) = 0;
    // Fills `room` with more of a body. If it gives nothing, it is asked again after Resume.
    virtual Output TakeOutput(Http2End& end, int32_t stream, char* room, size_t size) = 0;
  };

  enum class Role : uint8_t { kServer, kClient };
  Http2End(Role role, Handler& handler);
  Http2End(const Http2End&) = delete;
  Http2End& operator=(const Http2End&) = delete;
  ~Http2End();

  Result<> Receive(std::string_view bytes);
  // Appends little more than kMostHeadBytes.
  Result<> Send(std::string& out);
  bool wants_to_send() const;
  bool is_over() const;

  // Gives the new stream, or 0 if the connection takes no more.
  int32_t SendRequest(const Head& request, bool has_tls, bool has_body);
  void SendReply(int32_t stream, const Head& reply, bool has_body);
  void Resume(int32_t stream);
  void Acknowledge(int32_t stream, size_t bytes);
  void Reset(int32_t stream, StreamError error);
  void GoAway();

 private:
  struct Callbacks;

  Handler& handler_;
  nghttp2_session* session_ = nullptr;
  // The block of fields that is being read. No other can come between its frames.
  Head head_;
  size_t head_bytes_ = 0;
  size_t queued_bytes_ = 0;  // Of heads. Those of cancelled streams wait their turn too.
};

}  // namespace capfence::broker
