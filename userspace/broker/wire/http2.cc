#include "broker/wire/http2.h"

#include <nghttp2/nghttp2.h>

#include <array>
#include <memory>
#include <new>
#include <span>

#include "base/text.h"

namespace capfence::broker {
namespace {

// All that one connection can make the broker hold. A server is far off, so it gets the wider
// windows.
struct Windows {
  uint32_t stream;
  int32_t connection;
};
constexpr Windows kOfClient{128 << 10, 2 << 20};
constexpr Windows kOfServer{1 << 20, 8 << 20};

// Of heads that wait to be sent, past which it takes no more requests or interim replies.
constexpr size_t kMostQueuedBytes = size_t{1} << 20;

size_t QueuedBytesOf(const nghttp2_nv* fields, size_t count) {
  constexpr size_t kOverhead = 128;
  size_t bytes = 0;
  for (const nghttp2_nv& field : std::span(fields, count))
    bytes += field.namelen + field.valuelen + kOverhead;
  return bytes;
}

// nghttp2 copies them.
class FieldList {
 public:
  void Add(std::string_view name, std::string_view value, bool has_secret = false) {
    const auto bytes = [](std::string_view text) {
      return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
    };
    // The size of a later field would otherwise tell whether it is the same as the secret.
    list_.push_back(
        {bytes(name), bytes(value), name.size(), value.size(),
         static_cast<uint8_t>(has_secret ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE)});
  }
  void Add(const Fields& fields) {
    for (const Field& field : fields) {
      if (field.name != "host") Add(field.name, field.value, field.has_secret);
    }
  }
  void Add(const Head& head) {
    Add(head.fields);
    if (head.length) Add("content-length", length_ = std::to_string(*head.length));
  }
  size_t bytes() const { return QueuedBytesOf(data(), size()); }
  const nghttp2_nv* data() const { return list_.data(); }
  size_t size() const { return list_.size(); }

 private:
  std::vector<nghttp2_nv> list_;
  std::string length_;
};

Failure NotHttp2(ssize_t status) {
  return Fail(Code::kBadRequest, "this is not valid HTTP/2: {}",
              nghttp2_strerror(static_cast<int>(status)));
}

bool EndsStream(const nghttp2_frame& frame) {
  return (frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_DATA) &&
         (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

// nghttp2 has checked each field, the order of the frames, and a body against its content-length.
struct Http2End::Callbacks {
  static Http2End& Of(void* end) { return *static_cast<Http2End*>(end); }

  static int BeginHead(nghttp2_session*, const nghttp2_frame*, void* end) {
    Of(end).head_ = {.version = 20};
    Of(end).head_bytes_ = 0;
    return 0;
  }

  static int AddField(nghttp2_session*, const nghttp2_frame*, const uint8_t* name_bytes,
                      size_t name_size, const uint8_t* value_bytes, size_t value_size, uint8_t,
                      void* end) {
    constexpr size_t kOverhead = 32;  // As RFC 9113 counts.
    Of(end).head_bytes_ += name_size + value_size + kOverhead;
    if (Of(end).head_bytes_ > kMostHeadBytes) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    const std::string_view name(reinterpret_cast<const char*>(name_bytes), name_size);
    std::string value(reinterpret_cast<const char*>(value_bytes), value_size);
    Head& head = Of(end).head_;
    if (name == ":method") {
      head.method = std::move(value);
    } else if (name == ":path") {
      head.target = std::move(value);
    } else if (name == ":status") {
      head.status = static_cast<unsigned>(ParseUnsigned(value).value_or(0));
    } else if (name == "content-length") {
      head.length = ParseUnsigned(value);
    } else if (name == ":authority" || !name.starts_with(':')) {
      head.fields.push_back({name == ":authority" ? "host" : std::string(name), std::move(value)});
    }
    return 0;
  }

  static int Received(nghttp2_session*, const nghttp2_frame* frame, void* self) {
    Http2End& end = Of(self);
    if (frame->hd.type == NGHTTP2_GOAWAY) end.handler_.OnGoAway(end);
    if (frame->hd.type == NGHTTP2_HEADERS)
      end.handler_.OnHead(end, frame->hd.stream_id, std::move(end.head_), EndsStream(*frame));
    if (EndsStream(*frame)) end.handler_.OnEnd(end, frame->hd.stream_id);
    return 0;
  }

  static int ReceivedBody(nghttp2_session*, uint8_t, int32_t stream, const uint8_t* bytes,
                          size_t size, void* end) {
    Of(end).handler_.OnBody(Of(end), stream, {reinterpret_cast<const char*>(bytes), size});
    return 0;
  }

  static void Dequeue(const nghttp2_frame& frame, void* end) {
    if (frame.hd.type == NGHTTP2_HEADERS)
      Of(end).queued_bytes_ -= QueuedBytesOf(frame.headers.nva, frame.headers.nvlen);
  }

  static int Sent(nghttp2_session*, const nghttp2_frame* frame, void* end) {
    Dequeue(*frame, end);
    if (EndsStream(*frame)) Of(end).handler_.OnSentEnd(Of(end), frame->hd.stream_id);
    return 0;
  }

  // A reply whose head is too large to send would otherwise leave its client waiting.
  static int NotSent(nghttp2_session* session, const nghttp2_frame* frame, int cause, void* end) {
    Dequeue(*frame, end);
    if (cause == NGHTTP2_ERR_FRAME_SIZE_ERROR && frame->hd.type == NGHTTP2_HEADERS &&
        frame->headers.cat != NGHTTP2_HCAT_REQUEST)
      nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                NGHTTP2_INTERNAL_ERROR);
    return 0;
  }

  static int Closed(nghttp2_session*, int32_t stream, uint32_t error, void* end) {
    Of(end).handler_.OnClose(Of(end), stream, StreamError{error});
    return 0;
  }

  static ssize_t ReadBody(nghttp2_session* session, int32_t stream, uint8_t* room, size_t size,
                          uint32_t* flags, nghttp2_data_source*, void* end) {
    const Output output =
        Of(end).handler_.TakeOutput(Of(end), stream, reinterpret_cast<char*>(room), size);
    if (!output.is_last && output.bytes == 0) return NGHTTP2_ERR_DEFERRED;
    if (output.is_last) *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (output.is_last && !output.trailers.empty()) {
      FieldList list;
      list.Add(output.trailers);
      if (nghttp2_submit_trailer(session, stream, list.data(), list.size()) != 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
      Of(end).queued_bytes_ += list.bytes();
      *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    }
    return static_cast<ssize_t>(output.bytes);
  }

  static constexpr nghttp2_data_provider kBody{{}, ReadBody};
};

Http2End::Http2End(Role role, Handler& handler) : handler_(handler) {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_option* options = nullptr;
  if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
    throw std::bad_alloc();
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, Callbacks::BeginHead);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::AddField);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::Received);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::ReceivedBody);
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, Callbacks::Sent);
  nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, Callbacks::NotSent);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::Closed);
  nghttp2_option_set_no_auto_window_update(options, 1);
  nghttp2_option_set_no_closed_streams(options, 1);
  nghttp2_option_set_max_send_header_block_length(options, 4 * kMostHeadBytes);
  const bool is_server = role == Role::kServer;
  const int made = (is_server ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(
      &session_, callbacks, this, options);
  nghttp2_option_del(options);
  nghttp2_session_callbacks_del(callbacks);
  if (made != 0) throw std::bad_alloc();
  const Windows windows = is_server ? kOfClient : kOfServer;
  const auto settings = std::to_array<nghttp2_settings_entry>(
      {{is_server ? NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS : NGHTTP2_SETTINGS_ENABLE_PUSH,
        is_server ? kMostStreams : 0},
       {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, windows.stream},
       {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, kMostHeadBytes}});
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, windows.connection);
}

Http2End::~Http2End() { nghttp2_session_del(session_); }

// A peer that sends and never reads could otherwise have any number of replies and resets wait
// here.
Result<> Http2End::Receive(std::string_view bytes) {
  constexpr size_t kMostWaitingFrames = 16 * size_t{kMostStreams};
  const ssize_t taken = nghttp2_session_mem_recv(
      session_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  if (taken < 0) return NotHttp2(taken);
  if (nghttp2_session_get_outbound_queue_size(session_) > kMostWaitingFrames ||
      queued_bytes_ > kMostStreams * kMostHeadBytes)
    return NotHttp2(NGHTTP2_ERR_FLOODED);
  return {};
}

Result<> Http2End::Send(std::string& out) {
  while (out.size() < kMostHeadBytes) {
    const uint8_t* bytes = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session_, &bytes);
    if (size < 0) return NotHttp2(size);
    if (size == 0) break;
    out.append(reinterpret_cast<const char*>(bytes), size);
  }
  return {};
}

bool Http2End::wants_to_send() const { return nghttp2_session_want_write(session_) != 0; }
bool Http2End::is_over() const {
  return !wants_to_send() && nghttp2_session_want_read(session_) == 0;
}

int32_t Http2End::SendRequest(const Head& request, bool has_tls, bool has_body) {
  FieldList list;
  list.Add(":method", request.method);
  list.Add(":scheme", has_tls ? "https" : "http");
  list.Add(":authority", *request.Find("host"));
  list.Add(":path", request.target);
  list.Add(request);
  if (queued_bytes_ > kMostQueuedBytes) return 0;
  const int32_t stream = nghttp2_submit_request(session_, nullptr, list.data(), list.size(),
                                                has_body ? &Callbacks::kBody : nullptr, nullptr);
  if (stream > 0) queued_bytes_ += list.bytes();
  return std::max(stream, 0);
}

void Http2End::SendReply(int32_t stream, const Head& reply, bool has_body) {
  const std::string status = std::to_string(reply.status);
  FieldList list;
  list.Add(":status", status);
  list.Add(reply);
  if (reply.status < 200 && queued_bytes_ > kMostQueuedBytes) return;
  const int outcome = reply.status < 200
                          ? nghttp2_submit_headers(session_, NGHTTP2_FLAG_NONE, stream, nullptr,
                                                   list.data(), list.size(), nullptr)
                          : nghttp2_submit_response(session_, stream, list.data(), list.size(),
                                                    has_body ? &Callbacks::kBody : nullptr);
  if (outcome == 0) queued_bytes_ += list.bytes();
}

void Http2End::Resume(int32_t stream) { nghttp2_session_resume_data(session_, stream); }

void Http2End::Acknowledge(int32_t stream, size_t bytes) {
  if (bytes != 0) nghttp2_session_consume(session_, stream, bytes);
}

void Http2End::Reset(int32_t stream, StreamError error) {
  nghttp2_submit_rst_stream(session_, NGHTTP2_FLAG_NONE, stream, static_cast<uint32_t>(error));
}

void Http2End::GoAway() {
  nghttp2_submit_goaway(session_, NGHTTP2_FLAG_NONE,
                        nghttp2_session_get_last_proc_stream_id(session_), NGHTTP2_NO_ERROR,
                        nullptr, 0);
}

}  // namespace capfence::broker
