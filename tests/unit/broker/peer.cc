#include "tests/unit/broker/peer.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#define ZLIB_CONST
#include <zlib.h>

#include <array>

#include "base/encoding.h"
#include "base/sockets.h"

namespace capfence::broker {
namespace {

constexpr timeval kPatience{60, 0};

void Require(bool holds, const char* action) {
  if (!holds) throw std::runtime_error(std::string("cannot ") + action);
}

std::shared_ptr<SSL> NewSession(const std::function<void(SSL_CTX*)>& prepare) {
  const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX_set_options(context.get(), SSL_OP_IGNORE_UNEXPECTED_EOF);
  prepare(context.get());
  return {SSL_new(context.get()), SSL_free};
}

void Offer(SSL* session, const std::string& host, const Texts& applications) {
  std::string list;
  for (const std::string& name : applications) list += BigEndian(name.size(), 1) + name;
  SSL_set_alpn_protos(session, reinterpret_cast<const unsigned char*>(list.data()), list.size());
  if (!host.empty()) SSL_set_tlsext_host_name(session, host.c_str());
}

int Choose(SSL*, const unsigned char** chosen, unsigned char* length, const unsigned char* offered,
           unsigned offered_length, void* wanted) {
  const std::string& name = *static_cast<const std::string*>(wanted);
  const size_t at =
      std::string_view(reinterpret_cast<const char*>(offered), offered_length).find(name);
  if (at == std::string_view::npos) return SSL_TLSEXT_ERR_NOACK;
  *chosen = offered + at;
  *length = static_cast<unsigned char>(name.size());
  return SSL_TLSEXT_ERR_OK;
}

}  // namespace

std::string Message::Field(std::string_view name) const {
  const std::string* value = head.Find(name);
  return value != nullptr ? *value : "absent";
}

Peer::Peer(Fd socket) : socket_(std::move(socket)) {
  const int on = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(socket_.get(), SOL_SOCKET, option, &kPatience, sizeof(kPatience));
}

bool Peer::ConnectTls(const std::string& host, const std::string& roots_file,
                      const Texts& applications) {
  tls_ = NewSession([&](SSL_CTX* context) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_X509_STRICT);
    Require(SSL_CTX_load_verify_file(context, roots_file.c_str()) == 1, "load the roots");
  });
  Offer(tls_.get(), host, applications);
  SSL_set1_host(tls_.get(), host.c_str());
  SSL_set_fd(tls_.get(), socket_.get());
  return SSL_connect(tls_.get()) == 1;
}

bool Peer::AcceptTls(const Authority& authority, const std::string& host, std::string application) {
  tls_ = NewSession([&](SSL_CTX* context) {
    const PrivateKey key = Must(MakePrivateKey());
    SSL_CTX_use_certificate(context, Must(authority.Issue(host, key)).get());
    SSL_CTX_use_PrivateKey(context, key.get());
    SSL_CTX_set_alpn_select_cb(context, Choose, &application);
    SSL_CTX_set_num_tickets(context, 0);
  });
  SSL_set_fd(tls_.get(), socket_.get());
  return SSL_accept(tls_.get()) == 1;
}

std::string Peer::application() const {
  const unsigned char* name = nullptr;
  unsigned length = 0;
  SSL_get0_alpn_selected(tls_.get(), &name, &length);
  return {name, name + length};
}

// What is said to a connection that has been cut is lost, as the test will see.
void Peer::Say(std::string_view bytes) {
  if (tls_) {
    SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()));
  } else {
    send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
}

void Peer::EndWriting() const { shutdown(socket_.get(), SHUT_WR); }

bool Peer::Fill() {
  std::array<char, 16384> block{};
  errno = 0;
  const ssize_t got = tls_ ? SSL_read(tls_.get(), block.data(), block.size())
                           : recv(socket_.get(), block.data(), block.size(), 0);
  Require(got > 0 || errno != EAGAIN, "hear anything for a minute");
  was_reset_ = was_reset_ || (got <= 0 && errno == ECONNRESET);
  ERR_clear_error();
  unread_.append(block.data(), std::max<ssize_t>(got, 0));
  return got > 0;
}

std::string Peer::HearSome() {
  if (unread_.empty()) Fill();
  return std::exchange(unread_, {});
}

std::string Peer::Hear(size_t count) {
  for (bool is_open = true; is_open && unread_.size() < count;) is_open = Fill();
  std::string heard = unread_.substr(0, count);
  unread_.erase(0, count);
  return heard;
}

std::string Peer::HearUntil(std::string_view ending) {
  while (unread_.find(ending) == std::string::npos) {
    if (!Fill()) return HearAll();
  }
  return Hear(unread_.find(ending) + ending.size());
}

std::string Peer::HearAll() { return Hear(SIZE_MAX); }

Message Peer::HearMessage(MessageReader::Kind kind) {
  MessageReader reader(kind);
  Message message;
  while (!reader.done()) {
    const size_t taken =
        Must(reader.has_head() ? reader.ReadBody(unread_, message.body) : reader.ReadHead(unread_));
    unread_.erase(0, taken);
    if (taken == 0 && !Fill()) Must(reader.ReadEnd());
  }
  message.head = reader.head();
  message.trailers = reader.trailers();
  return message;
}

Listener::Listener() : socket_(Must(ListenOnLoopback(0))) {}

uint16_t Listener::port() const { return PortOf(socket_.get()); }

Fd Listener::Call() const {
  Fd client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address{AF_INET, htons(port()), {htonl(INADDR_LOOPBACK)}};
  Require(connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0,
          "connect");
  return client;
}

Fd Listener::Accept() const {
  pollfd wanted{socket_.get(), POLLIN};
  Require(poll(&wanted, 1, kPatience.tv_sec * 1000) == 1, "get a connection within a minute");
  return Fd(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
}

bool Listener::IsQuiet() const {
  pollfd wanted{socket_.get(), POLLIN};
  return poll(&wanted, 1, 0) == 0;
}

void Listener::Clog() {
  Require(listen(socket_.get(), 0) == 0, "shorten the backlog");
  waiting_ = Call();
}

std::string ClientHello(const std::string& host, const Texts& applications) {
  const std::shared_ptr<SSL> session = NewSession([](SSL_CTX*) {});
  Offer(session.get(), host, applications);
  BIO* sent = BIO_new(BIO_s_mem());
  SSL_set_bio(session.get(), BIO_new(BIO_s_mem()), sent);
  SSL_connect(session.get());
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(sent, &bytes);
  return {bytes, static_cast<size_t>(size)};
}

std::string Gzip(std::string_view text) {
  z_stream stream{};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string out(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

}  // namespace capfence::broker
