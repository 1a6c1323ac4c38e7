#include "api/server.h"

#include <poll.h>

#include <boost/asio/dispatch.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <memory>
#include <optional>

#include "api/connection_table.h"
#include "api/request_queue.h"

namespace capfence {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Protocol = asio::generic::stream_protocol;
using boost::system::error_code;

// One type for every completion, so that each Beast operation is compiled once.
using Completion = std::function<void(const error_code&, size_t)>;
using CompletionCondition = std::function<size_t(const error_code&, size_t)>;

// Beast's own limits leave out a chunk's size line and the trailers, and it throws on a field of
// 64 KiB. Each must fit this buffer whole.
constexpr size_t kBufferBytes = size_t{32} << 10;

struct Shared : Service {
  asio::io_context& io;
  RequestQueue& queue;
  ConnectionTable connections{max_connections};
};

// All of it runs on the server's thread, but for what says otherwise.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Protocol::socket socket, std::shared_ptr<Shared> service, const Peer& peer)
      : socket_(std::move(socket)), service_(std::move(service)), peer_(peer) {
    ucred credentials{0, static_cast<uid_t>(-1), static_cast<gid_t>(-1)};
    socklen_t length = sizeof(credentials);
    getsockopt(socket_.native_handle(), SOL_SOCKET, SO_PEERCRED, &credentials, &length);
    peer_.pid = credentials.pid;
    peer_.uid = credentials.uid;
    peer_.gid = credentials.gid;
    position_ = service_->connections.Enter({peer_, [this] { Drop(); }});
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { Drop(); }

  void ReadRequest() {
    parser_.emplace();
    parser_->body_limit(MostBytes());
    invited_ = false;
    ReadSome();
  }

 private:
  size_t MostBytes() const {
    return peer_.user && !peer_.user->refusal ? service_->max_bytes_of_user
                                              : service_->max_request_bytes;
  }

  template <typename Step>
  Completion Then(Step step) {
    return [self = shared_from_this(), step](const error_code& error, size_t) {
      std::invoke(step, *self, error);
    };
  }

  template <typename Step>
  void Write(std::string bytes, Step step) {
    outgoing_ = std::move(bytes);
    const CompletionCondition rest = [this](const error_code& error, size_t written) {
      NoteProgress(written);
      return asio::transfer_all()(error, written);
    };
    asio::async_write(socket_, asio::buffer(outgoing_), rest, Then(step));
  }

  void NoteProgress(size_t bytes) {
    if (bytes > kBufferBytes) service_->queue.NoteLongTransfer();
  }

  void ReadSome() { http::async_read_some(socket_, buffer_, *parser_, Then(&Connection::OnRead)); }

  void OnRead(const error_code& error) {
    if (error) return Reject(error);
    auto& request = parser_->get();
    NoteProgress(request.body().size());
    if (parser_->is_done()) return Answer(request);
    if (invited_ || !boost::beast::iequals(request[http::field::expect], "100-continue")) {
      return ReadSome();
    }
    invited_ = true;
    Write("HTTP/1.1 100 Continue\r\n\r\n", [](Connection& self, const error_code& failed) {
      if (!failed) self.ReadSome();
    });
  }

  void Answer(http::request<http::string_body>& request) {
    if (!position_) return;
    service_->connections.NoteRequest(*position_);
    HttpRequest plain{std::string(request.method_string()), std::string(request.target()),
                      std::move(request.body()), peer_};
    if (const auto key = request.find("Idempotency-Key"); key != request.end()) {
      plain.idempotency_key = std::string(key->value());
    }
    const SendReply send =
        std::bind_front(&Connection::Pass, shared_from_this(), request.keep_alive());
    if (service_->urgent && service_->urgent(plain, send)) return;
    service_->queue.Push([self = shared_from_this(), plain = std::move(plain), send] {
      if (!self->dropped_) send(self->service_->handler(plain));
    });
  }

  // On the thread that has made the reply, which also does the copying of a long one.
  void Pass(bool keep_alive, HttpReply reply) {
    if (reply.later)
      return reply.later(std::bind_front(&Connection::Pass, shared_from_this(), keep_alive));
    // An agent that is refused must connect again, and that has a limit in the kernel.
    keep_alive = keep_alive && !(peer_.is_agent && (reply.status == 429 || peer_.Caller() == 0 ||
                                                    (peer_.user && peer_.user->refusal)));
    if (!reply.stream) {
      const std::string_view reason = http::obsolete_reason(http::int_to_status(reply.status));
      reply.body =
          fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\n{}Content-Length: {}\r\n\r\n{}",
                      reply.status, reason, reply.content_type,
                      keep_alive ? "" : "Connection: close\r\n", reply.body.size(), reply.body);
    }
    asio::post(service_->io,
               [self = shared_from_this(), keep_alive, reply = std::move(reply)]() mutable {
                 self->Send(std::move(reply), keep_alive);
               });
  }

  void Drop() {
    if (position_) service_->connections.Leave(*position_);
    position_.reset();
    dropped_ = true;
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

  void Reject(const error_code& error) {
    if (error == http::error::body_limit) {
      Pass(false,
           ProblemOf({Code::kLimit, fmt::format("a request has at most {} bytes", MostBytes())}));
    } else if (error != http::error::end_of_stream &&
               error.category() == make_error_code(http::error::bad_method).category()) {
      Pass(false,
           ProblemOf({Code::kBadRequest, "this is not an HTTP/1.1 request: " + error.message()}));
    }
  }

  // The body has the head in front by now.
  void Send(HttpReply reply, bool keep_alive) {
    if (!position_) return;
    if (reply.stream) return StartStream(std::move(reply));
    service_->connections.NoteUnsent(*position_, reply.body.size());
    Write(std::move(reply.body), [keep_alive](Connection& self, const error_code& failed) {
      if (failed || !self.position_) return;
      std::string().swap(self.outgoing_);
      self.service_->connections.NoteUnsent(*self.position_, 0);
      keep_alive ? self.ReadRequest() : self.Close();
    });
  }

  void StartStream(HttpReply reply) {
    stream_ = std::move(reply.stream);
    ends_when_empty_ = reply.ends_when_empty;
    Write(fmt::format("HTTP/1.1 200 OK\r\nContent-Type: {}\r\nTransfer-Encoding: chunked\r\n"
                      "Connection: close\r\n\r\n",
                      reply.content_type),
          &Connection::ContinueStream);
  }

  bool HasHungUp() {
    pollfd state{.fd = socket_.native_handle()};
    return poll(&state, 1, 0) > 0;
  }

  void ContinueStream(const error_code& error) {
    if (error || !position_ || HasHungUp()) return Drop();
    if (!stream_) return Close();
    service_->connections.NoteRequest(*position_);
    service_->queue.Push([self = shared_from_this()] {
      asio::post(self->service_->io, [self, more = self->stream_()] { self->WriteChunk(more); });
    });
  }

  void WriteChunk(const Result<std::string>& more) {
    if (position_ && more) service_->connections.NoteUnsent(*position_, more->size());
    if (!more) return Drop();
    if (more->empty() && ends_when_empty_) stream_ = nullptr;
    if (!more->empty() || !stream_)
      return Write(fmt::format("{:x}\r\n{}\r\n", more->size(), *more), &Connection::ContinueStream);
    pause_.expires_after(std::chrono::milliseconds(50));
    pause_.async_wait([self = shared_from_this()](const error_code& cancelled) {
      self->ContinueStream(cancelled);
    });
  }

  // Closing with input unread would reset the connection, and the client might miss the reply.
  void Close() {
    error_code ignored;
    std::ignore = socket_.shutdown(Protocol::socket::shutdown_send, ignored);
    Discard({});
  }

  void Discard(const error_code& error) {
    constexpr size_t kMostReads = 2048;
    if (error || ++discards_ > (peer_.is_agent ? kMostReads / 64 : kMostReads)) return;
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(kBufferBytes), Then(&Connection::Discard));
  }

  Protocol::socket socket_;
  std::shared_ptr<Shared> service_;
  std::optional<ConnectionTable::Handle> position_;
  std::atomic<bool> dropped_ = false;
  Peer peer_;
  boost::beast::flat_buffer buffer_{kBufferBytes};
  std::optional<http::request_parser<http::string_body>> parser_;
  bool invited_ = false;
  std::function<Result<std::string>()> stream_;
  bool ends_when_empty_ = false;
  std::string outgoing_;
  size_t discards_ = 0;
  asio::steady_timer pause_{socket_.get_executor()};
};

}  // namespace

Server MakeServer(asio::io_context& io, RequestQueue& queue, Service service) {
  const std::shared_ptr<Shared> shared(new Shared{std::move(service), io, queue});
  // Whichever thread lets go of it last.
  const auto destroy = [&io](Connection* connection) {
    std::unique_ptr<Connection> owner(connection);
    if (!io.stopped()) asio::dispatch(io, [owner = std::move(owner)] {});
  };
  return [shared, destroy](Fd connection, const Peer& peer) {
    asio::dispatch(
        shared->io, [shared, destroy, peer, connection = std::move(connection)]() mutable {
          // Asio never looks at the protocol of a socket that is open already.
          Protocol::socket socket(shared->io);
          error_code error;
          if (socket.assign(Protocol(AF_UNSPEC, 0), connection.get(), error)) return;
          connection.Release();
          std::shared_ptr<Connection>(new Connection(std::move(socket), shared, peer), destroy)
              ->ReadRequest();
        });
  };
}

}  // namespace capfence
