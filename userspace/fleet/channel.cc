#include "fleet/channel.h"

#include <array>
#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <optional>

#include "base/text.h"

namespace capfence::fleet {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;
using Tcp = asio::ip::tcp;
using Addresses = Tcp::resolver::results_type;
using Completion = std::function<void(const error_code&, size_t)>;

constexpr size_t kMostReplyBytes = size_t{256} << 20;

class Connection : public Channel, public std::enable_shared_from_this<Connection> {
 public:
  Connection(asio::io_context& io, std::shared_ptr<asio::ssl::context> tls, Endpoint endpoint)
      : tls_(std::move(tls)),
        endpoint_(std::move(endpoint)),
        resolver_(io),
        stream_(io, *tls_),
        timer_(io) {}

  void Post(std::string_view target, std::string_view body, std::chrono::nanoseconds timeout,
            Receiver receive) override {
    // With that header, a member that is cut off says so at once, and ends its watches.
    const bool ipv6 = endpoint_.host.find(':') != std::string::npos;
    outgoing_ = fmt::format(
        "POST {} HTTP/1.1\r\nHost: {}:{}\r\nContent-Type: application/json\r\n"
        "Grpc-Metadata-Hasleader: true\r\nContent-Length: {}\r\n\r\n{}",
        target, ipv6 ? "[" + endpoint_.host + "]" : endpoint_.host, endpoint_.port, body.size(),
        body);
    receive_ = std::move(receive);
    parser_.emplace();
    parser_->eager(true);
    parser_->body_limit(UINT64_MAX);
    timer_.expires_after(timeout);
    timer_.async_wait(
        [self = shared_from_this(), generation = ++timer_generation_](const error_code& cancelled) {
          if (!cancelled && self->timer_generation_ == generation) self->Abort("no answer in time");
        });
    stream_.next_layer().is_open() ? Send() : Connect();
  }

  void Follow(std::string_view target, std::string_view body, std::chrono::nanoseconds timeout,
              Receiver receive) override {
    follows_ = true;
    Post(target, body, timeout, std::move(receive));
  }

  void Close() override {
    receive_ = nullptr;
    StopTimer();
    resolver_.cancel();
    error_code ignored;
    std::ignore = stream_.next_layer().close(ignored);
  }

 private:
  void StopTimer() {
    ++timer_generation_;
    timer_.cancel();
  }

  void Abort(std::string_view cause) {
    const Receiver receive = std::move(receive_);
    Close();
    if (receive) receive(Fail(Code::kSystem, "etcd at {}: {}", endpoint_.url, cause));
  }

  // A handler that keeps the connection alive, and passes an operation's values on to `next`
  // unless the operation failed or the connection was closed meanwhile.
  template <typename... Values, typename Next>
  auto Then(Next next) {
    return [self = shared_from_this(), next](const error_code& error, const Values&... values) {
      if (error)
        self->Abort(error == asio::error::eof ? "it closed the connection" : error.message());
      if (self->receive_) next(values...);
    };
  }

  void Connect() {
    const auto connect = [this](const Addresses& addresses) {
      asio::async_connect(stream_.next_layer(), addresses,
                          Then<Tcp::endpoint>([this](const Tcp::endpoint&) { Handshake(); }));
    };
    resolver_.async_resolve(endpoint_.host, endpoint_.port, Tcp::resolver::numeric_service,
                            Then<Addresses>(connect));
  }

  void Handshake() {
    error_code error;
    std::ignore = stream_.next_layer().set_option(Tcp::no_delay(true), error);
    if (!endpoint_.tls) return Send();
    SSL* tls = stream_.native_handle();
    std::string& host = endpoint_.host;
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host.c_str()) != 1 &&
        (SSL_set1_host(tls, host.c_str()) != 1 ||
         SSL_set_tlsext_host_name(tls, host.data()) != 1)) {
      return Abort("TLS cannot check that name");
    }
    stream_.async_handshake(asio::ssl::stream_base::client, Then([this] { Send(); }));
  }

  void Send() {
    Completion sent = Then<size_t>([this](size_t) { Read(); });
    if (endpoint_.tls) return asio::async_write(stream_, asio::buffer(outgoing_), std::move(sent));
    asio::async_write(stream_.next_layer(), asio::buffer(outgoing_), std::move(sent));
  }

  void Read() {
    Completion read = Then<size_t>([this](size_t bytes) { Parse({block_.data(), bytes}); });
    if (endpoint_.tls) return stream_.async_read_some(asio::buffer(block_), std::move(read));
    stream_.next_layer().async_read_some(asio::buffer(block_), std::move(read));
  }

  void Parse(std::string_view bytes) {
    unparsed_ += bytes;
    error_code error;
    unparsed_.erase(0, parser_->put(asio::buffer(unparsed_), error));
    if (error && error != http::error::need_more) return Abort("not HTTP: " + error.message());
    std::string& body = parser_->get().body();
    if (body.size() + unparsed_.size() > kMostReplyBytes) return Abort("the reply is too long");
    const bool good = parser_->is_header_done() && parser_->get().result() == http::status::ok;
    if (follows_ && good) DeliverLines(body);
    if (!receive_) return;
    if (!parser_->is_done()) return Read();
    if (!good)
      return Abort(fmt::format("status {}: {}", parser_->get().result_int(),
                               Printable(body.substr(0, 200))));
    if (follows_) return Abort("the watch has ended");
    StopTimer();
    std::exchange(receive_, nullptr)(std::move(body));
  }

  void DeliverLines(std::string& body) {
    const Receiver receive = receive_;
    for (size_t end = 0; receive_ && (end = body.find('\n')) != std::string::npos;) {
      StopTimer();
      std::string line = body.substr(0, end);
      body.erase(0, end + 1);
      receive(std::move(line));
    }
  }

  std::shared_ptr<asio::ssl::context> tls_;
  Endpoint endpoint_;
  Tcp::resolver resolver_;
  asio::ssl::stream<Tcp::socket> stream_;
  asio::steady_timer timer_;
  uint64_t timer_generation_ = 0;  // A timer that has fired can't be cancelled.
  Receiver receive_;
  bool follows_ = false;
  std::string outgoing_;
  std::array<char, 16384> block_{};
  std::string unparsed_;
  std::optional<http::response_parser<http::string_body>> parser_;
};

Result<> Load(asio::ssl::context& tls, const TlsFiles& files) {
  error_code error;
  const auto unusable = [&](const std::string& path) {
    return Fail(Code::kBadRequest, "cannot use {} for TLS: {}", Quote(path),
                access(path.c_str(), R_OK) != 0 ? "it can't be read" : error.message());
  };
  tls.set_verify_mode(asio::ssl::verify_peer);
  SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
  // OpenSSL would ask the terminal for an encrypted key's password.
  tls.set_password_callback([](size_t, auto) { return std::string(); });
  if (files.authority.empty() ? tls.set_default_verify_paths(error)
                              : tls.load_verify_file(files.authority, error)) {
    return unusable(files.authority);
  }
  if (files.certificate.empty()) return {};
  if (tls.use_certificate_chain_file(files.certificate, error)) return unusable(files.certificate);
  if (tls.use_private_key_file(files.key, asio::ssl::context::pem, error))
    return unusable(files.key);
  return {};
}

}  // namespace

Result<Endpoint> ParseEndpoint(const std::string& url) {
  const auto bad = [&] {
    return Fail(Code::kBadRequest, "{} is not http://HOST:PORT or https://HOST:PORT", Quote(url));
  };
  Endpoint endpoint{url, url.starts_with("https://")};
  if (!endpoint.tls && !url.starts_with("http://")) return bad();
  std::string_view rest = std::string_view(url).substr(url.find("//") + 2);
  if (rest.ends_with('/')) rest.remove_suffix(1);
  const size_t colon = rest.rfind(':');
  const uint64_t port = ParseUnsigned(rest.substr(colon + 1)).value_or(0);
  if (colon == std::string_view::npos || port == 0 || port > UINT16_MAX) return bad();
  std::string_view host = rest.substr(0, colon);
  const bool ipv6 = host.starts_with('[') && host.ends_with(']');
  if (ipv6) host = host.substr(1, host.size() - 2);
  const auto fits = [&](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || (ipv6 ? c == ':' : c == '-' || c == '_');
  };
  if (host.empty() || !std::ranges::all_of(host, fits)) return bad();
  endpoint.host = host;
  endpoint.port = std::to_string(port);
  return endpoint;
}

Result<Dialer> MakeDialer(asio::io_context& io, const TlsFiles& files) {
  const auto tls = std::make_shared<asio::ssl::context>(asio::ssl::context::tls_client);
  CF_TRY(Load(*tls, files));
  return [&io, tls](const Endpoint& endpoint) -> std::shared_ptr<Channel> {
    return std::make_shared<Connection>(io, tls, endpoint);
  };
}

}  // namespace capfence::fleet
