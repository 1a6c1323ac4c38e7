// The broker's two ends of TLS: as the server that a sandbox trusts, and as the real server's
// client.
#pragma once

#include <map>
#include <optional>

#include "broker/stream.h"
#include "certificates/authority.h"

namespace capfence::broker {

// Names of ALPN.
inline constexpr std::string_view kAlpnHttp1 = "http/1.1";
inline constexpr std::string_view kAlpnHttp2 = "h2";

class Tls {
 public:
  // Those of the host, or of SSL_CERT_FILE and SSL_CERT_DIR. Connect loads them if nothing has.
  Result<> LoadRoots();
  Result<> SetAuthority(std::string_view pem);

  // It checks the server's certificate for `host`, and offers it `applications`.
  Task<> Connect(Stream& server, std::string host, std::vector<std::string> applications);
  // It shows the client a certificate for `host`, and takes `application` if the client offers
  // that.
  Task<> Accept(Stream& client, std::string host, std::string_view application);

 private:
  struct Issued {
    Certificate certificate;
    BootTime time = 0;
  };

  Result<Certificate> CertificateFor(const std::string& host);

  std::optional<asio::ssl::context> as_client_;
  std::map<std::string_view, asio::ssl::context> as_server_;  // By application.
  std::optional<Authority> authority_;
  PrivateKey key_;
  std::map<std::string, Issued> issued_;
};

}  // namespace capfence::broker
