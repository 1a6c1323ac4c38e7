#include "broker/tls.h"

#include <openssl/x509v3.h>

#include "base/encoding.h"
#include "broker/wire/cursor.h"

namespace capfence::broker {
namespace {

asio::ssl::context MakeContext(asio::ssl::context::method method) {
  asio::ssl::context context(method);
  SSL_CTX* native = context.native_handle();
  SSL_CTX_set_min_proto_version(native, TLS1_2_VERSION);
  // A session that was resumed would skip the check of one end's name.
  SSL_CTX_set_options(native, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
  SSL_CTX_set_session_cache_mode(native, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(native, 0);
  SSL_CTX_set_read_ahead(native, 1);
  return context;
}

std::string ListOfAlpn(const std::vector<std::string>& applications) {
  std::string list;
  for (const std::string& name : applications) list += BigEndian(name.size(), 1) + name;
  return list;
}

// `wanted` is the key of an entry in Tls::as_server_.
int ChooseApplication(SSL*, const unsigned char** chosen, unsigned char* length,
                      const unsigned char* offered, unsigned offered_length, void* wanted) {
  const std::string_view name = *static_cast<const std::string_view*>(wanted);
  for (Cursor list({reinterpret_cast<const char*>(offered), offered_length});
       !list.rest().empty();) {
    if (list.Counted(1) != name) continue;
    *chosen = reinterpret_cast<const unsigned char*>(name.data());
    *length = static_cast<unsigned char>(name.size());
    return SSL_TLSEXT_ERR_OK;
  }
  return SSL_TLSEXT_ERR_NOACK;
}

}  // namespace

Result<> Tls::LoadRoots() {
  if (as_client_) return {};
  asio::ssl::context context = MakeContext(asio::ssl::context::tls_client);
  SSL_CTX_set_verify(context.native_handle(), SSL_VERIFY_PEER, nullptr);
  if (SSL_CTX_set_default_verify_paths(context.native_handle()) != 1)
    return OpenSslFailure("load the host's root certificates");
  as_client_ = std::move(context);
  return {};
}

Result<> Tls::SetAuthority(std::string_view pem) {
  CF_ASSIGN(Authority authority, Authority::Read(pem));
  CF_ASSIGN(key_, MakePrivateKey());
  authority_ = std::move(authority);
  for (const std::string_view* application : {&kAlpnHttp1, &kAlpnHttp2}) {
    asio::ssl::context& context =
        as_server_.emplace(*application, MakeContext(asio::ssl::context::tls_server)).first->second;
    SSL_CTX_set_alpn_select_cb(context.native_handle(), ChooseApplication,
                               const_cast<std::string_view*>(application));
  }
  return {};
}

Result<Certificate> Tls::CertificateFor(const std::string& host) {
  constexpr BootTime kDay = 86400 * kSecond;
  constexpr size_t kMostKept = 256;
  // The daemon sends a family here only until it holds a secret or a rule, so this is a rare race.
  if (!authority_) return Fail(Code::kRateLimited, "the sandbox has just changed: try again");
  if (issued_.size() >= kMostKept) issued_.clear();
  Issued& issued = issued_[host];
  if (!issued.certificate || BootNow() > issued.time + kDay) {
    CF_ASSIGN(issued.certificate, authority_->Issue(host, key_));
    issued.time = BootNow();
  }
  return issued.certificate;
}

Task<> Tls::Connect(Stream& server, std::string host, std::vector<std::string> applications) {
  CO_TRY(LoadRoots());
  const std::string list = ListOfAlpn(applications);
  const std::function<bool(SSL*)> prepare = [&](SSL* session) {
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(session, host.c_str()) == 1 &&
           SSL_set1_host(session, host.c_str()) == 1 &&
           SSL_set_alpn_protos(session, reinterpret_cast<const unsigned char*>(list.data()),
                               list.size()) == 0;
  };
  co_return co_await server.StartTls(*as_client_, false, prepare);
}

Task<> Tls::Accept(Stream& client, std::string host, std::string_view application) {
  CO_ASSIGN(const Certificate certificate, CertificateFor(host));
  const std::function<bool(SSL*)> prepare = [&](SSL* session) {
    return SSL_use_certificate(session, certificate.get()) == 1 &&
           SSL_use_PrivateKey(session, key_.get()) == 1;
  };
  co_return co_await client.StartTls(as_server_.at(application), true, prepare);
}

}  // namespace capfence::broker
