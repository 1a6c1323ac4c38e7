// A connection to a client or a server, with or without TLS, and what has been read from it.
#pragma once

#include <boost/asio/basic_stream_socket.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <memory>

#include "broker/permit.h"
#include "broker/wire/http1.h"

namespace capfence::broker {

using Socket = asio::basic_stream_socket<asio::generic::stream_protocol, Executor>;

// At most one read and one write may be under way. Each fails with `io_error`.
class Stream {
 public:
  // `peer` is what errors call the other end.
  Stream(Socket socket, std::string_view peer);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  std::string_view buffered() const { return {buffer_.get() + start_, end_ - start_}; }
  void Consume(size_t bytes) { start_ += bytes; }
  // Adds to what is buffered. Gives false at the end.
  Task<bool> Fill();
  // The same, where the end is an error.
  Task<> FillMore();
  // The same, with no wait and no TLS. After an error, Fill finds the end.
  void FillAtOnce();

  // Before each part it makes sure that `guard`, if there is one, still allows it.
  Task<> Write(std::string_view bytes, const Guard* guard = nullptr);
  Coroutine<> EndWriting();
  void PassOnEnd();  // The same at once, which does nothing with TLS.
  // Sends a last reply, and drops the input for a while. Closing with input unread would reset the
  // connection, and the reply could be lost.
  Coroutine<> WriteLast(std::string bytes);

  // From here on it speaks TLS. `prepare` sets up the session. A server reads its ClientHello from
  // what is buffered.
  Task<> StartTls(asio::ssl::context& context, bool as_server,
                  const std::function<bool(SSL*)>& prepare);
  bool has_tls() const { return tls_ != nullptr; }
  std::string_view application() const;  // What ALPN chose.

  // Waits until it or `other`, which may be null, has something to read. Gives that one, or null at
  // the deadline. It is only for streams without TLS.
  Coroutine<Stream*> AwaitInput(Stream* other, Clock::time_point deadline);
  // Whether the socket has one of these events of poll, or an error, right now.
  bool Has(short events);

  // A read or a write that is still waiting at this time fails, once Tick is called.
  void SetDeadline(Clock::time_point deadline) { deadline_ = deadline; }
  void Tick(Clock::time_point now);
  // Fails the read or write that is waiting, and each later one until Resume.
  void Interrupt(int error_number = ECANCELED);
  void Resume() { interruption_ = 0; }
  // Closes it with a reset, which the other end can't take for a proper end.
  void Reset();

 private:
  Failure FailureOf(const error_code& error, std::string_view action) const;
  asio::mutable_buffer MakeRoom();

  Socket socket_;
  std::unique_ptr<asio::ssl::stream<Socket&>> tls_;
  std::string hello_;
  std::string_view peer_;
  std::unique_ptr<char[]> buffer_;
  size_t capacity_ = 0, start_ = 0, end_ = 0;
  Clock::time_point deadline_ = kNoDeadline;
  int interruption_ = 0;
};

// Reads until `message` has its head.
Task<> ReadHead(Stream& stream, MessageReader& message);

}  // namespace capfence::broker
