#include "broker/stream.h"

#include <poll.h>

#include <boost/asio/ssl/error.hpp>
#include <cstring>

#include "broker/wire/problems.h"

namespace capfence::broker {

Stream::Stream(Socket socket, std::string_view peer) : socket_(std::move(socket)), peer_(peer) {}

Failure Stream::FailureOf(const error_code& error, std::string_view action) const {
  const std::string what = fmt::format("{} {}", action, peer_);
  if (interruption_ != 0) return Failure(IoError(interruption_, what));
  if (error.category() == boost::system::system_category())
    return Failure(IoError(error.value(), what));
  const long verified = tls_ ? SSL_get_verify_result(tls_->native_handle()) : X509_V_OK;
  const std::string cause =
      verified != X509_V_OK
          ? fmt::format("its certificate is not valid: {}", X509_verify_cert_error_string(verified))
          : error.message();
  return MakeFailure(Code::kIoError, fmt::format("cannot {}: {}", what, cause),
                     {{"errno", "EPROTO"}});
}

// It starts small, and grows only for a stream that fills it. Each reader limits what it leaves
// unread.
asio::mutable_buffer Stream::MakeRoom() {
  constexpr size_t kFirstBytes = 4096;
  const size_t kept = end_ - start_;
  const bool grows = end_ == capacity_ && (capacity_ < kMostHeadBytes || kept == capacity_);
  if (grows) {
    capacity_ = capacity_ == 0               ? kFirstBytes
                : capacity_ < kMostHeadBytes ? 4 * capacity_
                                             : 2 * capacity_;
    auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
    std::ranges::copy(buffered(), larger.get());
    buffer_ = std::move(larger);
  } else if (start_ != 0) {
    std::memmove(buffer_.get(), buffer_.get() + start_, kept);
  }
  start_ = 0;
  end_ = kept;
  return {buffer_.get() + end_, capacity_ - end_};
}

Task<bool> Stream::Fill() {
  error_code error;
  if (interruption_ != 0) co_return FailureOf(error, "read from");
  const asio::mutable_buffer room = MakeRoom();
  size_t got = 0;
  if (tls_) {
    got = co_await tls_->async_read_some(room, Into(error));
  } else {
    got = co_await socket_.async_read_some(room, Into(error));
  }
  end_ += got;
  // Many programs end TLS without saying so. HTTP has its own way to tell if a message is whole.
  if (error == asio::error::eof || error == asio::ssl::error::stream_truncated) co_return false;
  if (error) co_return FailureOf(error, "read from");
  co_return true;
}

void Stream::FillAtOnce() {
  const asio::mutable_buffer room = MakeRoom();
  end_ +=
      std::max<ssize_t>(recv(socket_.native_handle(), room.data(), room.size(), MSG_DONTWAIT), 0);
}

Task<> Stream::FillMore() {
  CO_ASSIGN(const bool more, co_await Fill());
  if (!more) co_return Fail(Code::kBadRequest, "the message was cut short");
  CO_SUCCEED;
}

Task<> Stream::Write(std::string_view bytes, const Guard* guard) {
  while (!bytes.empty()) {
    if (guard != nullptr && !guard->IsSettled()) CO_TRY(co_await guard->Check());
    error_code error;
    if (interruption_ != 0) co_return FailureOf(error, "write to");
    const asio::const_buffer rest(bytes.data(), bytes.size());
    size_t sent = 0;
    if (tls_) {
      sent = co_await tls_->async_write_some(rest, Into(error));
    } else {
      const ssize_t taken =
          send(socket_.native_handle(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (taken < 0) error.assign(errno, boost::system::system_category());
      sent = std::max<ssize_t>(taken, 0);
      if (error == asio::error::would_block)
        co_await socket_.async_wait(Socket::wait_write, Into(error));
    }
    if (error) co_return FailureOf(error, "write to");
    bytes.remove_prefix(sent);
  }
  CO_SUCCEED;
}

Coroutine<> Stream::EndWriting() {
  error_code too_late;
  if (tls_ && interruption_ == 0) {
    SSL_set_shutdown(tls_->native_handle(),
                     SSL_RECEIVED_SHUTDOWN);  // Or it would wait for the peer's.
    co_await tls_->async_shutdown(Into(too_late));
  }
  std::ignore = socket_.shutdown(Socket::shutdown_send, too_late);
}

void Stream::PassOnEnd() {
  error_code too_late;
  if (!tls_) std::ignore = socket_.shutdown(Socket::shutdown_send, too_late);
}

Coroutine<> Stream::WriteLast(std::string bytes) {
  Resume();
  SetDeadline(Clock::now() + std::chrono::seconds(5));
  const Result<> written = co_await Write(bytes);
  if (!written) co_return;
  co_await EndWriting();
  for (error_code ended; !ended && interruption_ == 0;) {
    start_ = end_;
    const asio::mutable_buffer room = MakeRoom();
    end_ += co_await socket_.async_read_some(room, Into(ended));
  }
}

Task<> Stream::StartTls(asio::ssl::context& context, bool as_server,
                        const std::function<bool(SSL*)>& prepare) {
  tls_ = std::make_unique<asio::ssl::stream<Socket&>>(socket_, context);
  if (!prepare(tls_->native_handle()))
    co_return Fail(Code::kSystem, "cannot set up TLS with {}", peer_);
  // Asio goes on using these bytes after the handshake, if there were more than it took.
  hello_ = buffered();
  start_ = end_;
  const asio::const_buffer read(hello_.data(), hello_.size());
  error_code error;
  const size_t taken = co_await tls_->async_handshake(
      as_server ? asio::ssl::stream_base::server : asio::ssl::stream_base::client, read,
      Into(error));
  if (error) co_return FailureOf(error, "start TLS with");
  if (taken != hello_.size())
    co_return Fail(Code::kBadRequest, "{} sent data before TLS had started", peer_);
  CO_SUCCEED;
}

std::string_view Stream::application() const {
  const unsigned char* name = nullptr;
  unsigned length = 0;
  SSL_get0_alpn_selected(tls_->native_handle(), &name, &length);
  return {reinterpret_cast<const char*>(name), length};
}

bool Stream::Has(short events) {
  pollfd wanted{socket_.native_handle(), events};
  return !socket_.is_open() || poll(&wanted, 1, 0) != 0;
}

Coroutine<Stream*> Stream::AwaitInput(Stream* other, Clock::time_point deadline) {
  const std::array streams = {this, other};
  // A wait may end for input that has been read since.
  while (true) {
    for (Stream* one : streams) {
      if (one != nullptr && one->Has(POLLIN)) co_return one;
    }
    if (interruption_ != 0 || Clock::now() >= deadline) co_return nullptr;
    const auto woken = std::make_shared<Signal>(socket_.get_executor());
    for (Stream* one : streams) {
      if (one != nullptr)
        one->socket_.async_wait(Socket::wait_read, [woken](const error_code&) { woken->Notify(); });
    }
    co_await woken->Wait(deadline);
    error_code closed;
    for (Stream* one : streams) {
      if (one != nullptr) std::ignore = one->socket_.cancel(closed);
    }
  }
}

void Stream::Tick(Clock::time_point now) {
  if (now >= deadline_ && interruption_ == 0) Interrupt(ETIMEDOUT);
}

void Stream::Interrupt(int error_number) {
  interruption_ = error_number;
  error_code closed;
  std::ignore = socket_.cancel(closed);
}

void Stream::Reset() {
  const linger abort{.l_onoff = 1, .l_linger = 0};
  setsockopt(socket_.native_handle(), SOL_SOCKET, SO_LINGER, &abort, sizeof(abort));
  error_code closed;
  std::ignore = socket_.close(closed);
}

Task<> ReadHead(Stream& stream, MessageReader& message) {
  while (!message.has_head()) {
    CO_ASSIGN(const size_t taken, message.ReadHead(stream.buffered()));
    stream.Consume(taken);
    if (taken != 0) continue;
    CO_ASSIGN(const bool more, co_await stream.Fill());
    if (!more) co_return message.ReadEnd();
  }
  CO_SUCCEED;
}

}  // namespace capfence::broker
