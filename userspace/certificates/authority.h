// A certificate authority for one family of sandboxes, and the certificates that it issues.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"

namespace capfence {

using PrivateKey = std::shared_ptr<EVP_PKEY>;
using Certificate = std::shared_ptr<X509>;

Result<PrivateKey> MakePrivateKey();

class Authority {
 public:
  static Result<Authority> Make(std::string_view name);
  // From what Pem gives.
  static Result<Authority> Read(std::string_view pem);

  std::string Pem() const;  // The certificate, and then the private key.
  std::string CertificatePem() const;

  // For a server of that host name, whose key is `key`. It is good for a month.
  Result<Certificate> Issue(const std::string& host, const PrivateKey& key) const;

 private:
  PrivateKey key_;
  Certificate certificate_;
};

// "cannot ACTION: " and OpenSSL's reason for this thread's last error.
Failure OpenSslFailure(std::string_view action);

}  // namespace capfence
