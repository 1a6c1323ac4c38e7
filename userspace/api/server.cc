#include "api/server.h"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <list>
#include <memory>
#include <optional>

namespace capfence {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Protocol = asio::local::stream_protocol;
using boost::system::error_code;

// One type for every completion, so that each Beast operation is compiled once.
using Completion = std::function<void(const error_code&, size_t)>;

class Connection;

struct Service {
  size_t max_request_bytes;
  HttpHandler handler;
  size_t max_connections;
  std::list<Connection*> by_last_request;  // The one that has been quiet longest comes first.
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  // Silent clients can't use up the daemon's descriptors: the quietest makes way for a new one.
  Connection(Protocol::socket socket, std::shared_ptr<Service> service)
      : socket_(std::move(socket)), service_(std::move(service)) {
    socklen_t length = sizeof(peer_);
    getsockopt(socket_.native_handle(), SOL_SOCKET, SO_PEERCRED, &peer_, &length);
    std::list<Connection*>& open = service_->by_last_request;
    if (open.size() >= service_->max_connections) open.front()->Drop();
    position_ = open.insert(open.end(), this);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { Drop(); }

  void ReadRequest() {
    parser_.emplace();
    parser_->body_limit(service_->max_request_bytes);
    invited_ = false;
    ReadSome();
  }

 private:
  template <typename Step>
  Completion Then(Step step) {
    return [self = shared_from_this(), step](const error_code& error, size_t) {
      std::invoke(step, *self, error);
    };
  }

  void ReadSome() { http::async_read_some(socket_, buffer_, *parser_, Then(&Connection::OnRead)); }

  void OnRead(const error_code& error) {
    if (error) return Reject(error);
    auto& request = parser_->get();
    if (parser_->is_done()) return Answer(request);
    if (invited_ || !boost::beast::iequals(request[http::field::expect], "100-continue")) {
      return ReadSome();
    }
    invited_ = true;
    reply_ = {http::status::continue_, 11};
    http::async_write(socket_, reply_, Then([](Connection& self, const error_code& failed) {
                        if (!failed) self.ReadSome();
                      }));
  }

  void Answer(http::request<http::string_body>& request) {
    if (!position_) return;
    std::list<Connection*>& open = service_->by_last_request;
    open.splice(open.end(), open, *position_);
    HttpRequest plain{std::string(request.method_string()), std::string(request.target()),
                      std::move(request.body()), peer_.pid, peer_.uid};
    if (const auto key = request.find("Idempotency-Key"); key != request.end()) {
      plain.idempotency_key = std::string(key->value());
    }
    Send(service_->handler(plain), request.keep_alive());
  }

  void Drop() {
    if (position_) service_->by_last_request.erase(*std::exchange(position_, std::nullopt));
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

  void Reject(const error_code& error) {
    if (error == http::error::body_limit) {
      Send(ProblemOf({Code::kLimit,
                      fmt::format("a request has at most {} bytes", service_->max_request_bytes)}),
           false);
    } else if (error != http::error::end_of_stream &&
               error.category() == make_error_code(http::error::bad_method).category()) {
      Send(ProblemOf({Code::kBadRequest, "this is not an HTTP/1.1 request: " + error.message()}),
           false);
    }
  }

  void Send(HttpReply reply, bool keep_alive) {
    if (reply.stream) return StartStream(std::move(reply));
    reply_ = {static_cast<http::status>(reply.status), 11, std::move(reply.body)};
    reply_.set(http::field::content_type, reply.content_type);
    reply_.keep_alive(keep_alive);
    reply_.prepare_payload();
    http::async_write(socket_, reply_,
                      Then([keep_alive](Connection& self, const error_code& failed) {
                        if (!failed) keep_alive ? self.ReadRequest() : self.Close();
                      }));
  }

  void StartStream(HttpReply reply) {
    stream_ = std::move(reply.stream);
    Write(
        fmt::format("HTTP/1.1 200 OK\r\nContent-Type: {}\r\nTransfer-Encoding: chunked\r\n"
                    "Connection: close\r\n\r\n",
                    reply.content_type));
  }

  bool HasHungUp() {
    pollfd state{.fd = socket_.native_handle()};
    return poll(&state, 1, 0) > 0;
  }

  void Write(std::string bytes) {
    chunk_ = std::move(bytes);
    asio::async_write(socket_, asio::buffer(chunk_), Then(&Connection::ContinueStream));
  }

  void ContinueStream(const error_code& error) {
    if (error || !position_ || HasHungUp()) return Drop();
    const Result<std::string> more = stream_();
    if (!more) return Drop();
    if (!more->empty()) return Write(fmt::format("{:x}\r\n{}\r\n", more->size(), *more));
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
    if (error) return;
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(65536), Then(&Connection::Discard));
  }

  Protocol::socket socket_;
  std::shared_ptr<Service> service_;
  std::optional<std::list<Connection*>::iterator> position_;
  ucred peer_{0, static_cast<uid_t>(-1), static_cast<gid_t>(-1)};
  boost::beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::string_body>> parser_;
  bool invited_ = false;
  http::response<http::string_body> reply_;
  std::function<Result<std::string>()> stream_;
  std::string chunk_;
  asio::steady_timer pause_{socket_.get_executor()};
};

class Listener : public std::enable_shared_from_this<Listener> {
 public:
  Listener(asio::io_context& io, Fd socket, Service service)
      : acceptor_(io, Protocol(), socket.Release()),
        pause_(io),
        service_(std::make_shared<Service>(std::move(service))) {}

  void Accept() {
    acceptor_.async_accept(
        [self = shared_from_this()](const error_code& error, Protocol::socket socket) {
          if (error) return self->AcceptLater(error);
          std::make_shared<Connection>(std::move(socket), self->service_)->ReadRequest();
          self->Accept();
        });
  }

 private:
  // Out of descriptors, most likely. Trying again at once would spin.
  void AcceptLater(const error_code& error) {
    spdlog::warn("cannot accept a connection: {}", error.message());
    pause_.expires_after(std::chrono::milliseconds(100));
    pause_.async_wait([self = shared_from_this()](const error_code&) { self->Accept(); });
  }

  Protocol::acceptor acceptor_;
  asio::steady_timer pause_;
  std::shared_ptr<Service> service_;
};

}  // namespace

void Serve(asio::io_context& io, Fd listener, size_t max_request_bytes, HttpHandler handler) {
  // The rest of the descriptors are for the processes that sandboxes end with.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  Service service{max_request_bytes, std::move(handler),
                  std::clamp<size_t>(files.rlim_cur / 4, 16, 8192)};
  std::make_shared<Listener>(io, std::move(listener), std::move(service))->Accept();
}

}  // namespace capfence
