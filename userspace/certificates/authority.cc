#include "certificates/authority.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <vector>

namespace capfence {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;

struct Terms {
  std::string name;
  int days = 0;
  std::vector<std::pair<int, std::string>> extensions;
};

// A null `issuer` is for one that signs itself. Strict verifiers, such as Python's since 3.13, want
// both key identifiers.
Result<Certificate> Sign(Terms terms, EVP_PKEY* subject_key, X509* issuer, EVP_PKEY* issuer_key) {
  Certificate owner(X509_new(), X509_free);
  X509* made = owner.get();
  uint64_t serial = 0;
  // It starts a day early, for a guest whose clock is behind.
  if (made == nullptr ||
      RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof(serial)) != 1 ||
      X509_set_version(made, X509_VERSION_3) != 1 ||
      ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) != 1 ||
      X509_time_adj_ex(X509_getm_notBefore(made), -1, 0, nullptr) == nullptr ||
      X509_time_adj_ex(X509_getm_notAfter(made), terms.days, 0, nullptr) == nullptr ||
      X509_NAME_add_entry_by_txt(
          X509_get_subject_name(made), "CN", MBSTRING_UTF8,
          reinterpret_cast<const unsigned char*>(terms.name.substr(0, ub_common_name).c_str()), -1,
          -1, 0) != 1 ||
      X509_set_issuer_name(made, X509_get_subject_name(issuer != nullptr ? issuer : made)) != 1 ||
      X509_set_pubkey(made, subject_key) != 1) {
    return OpenSslFailure("make a certificate");
  }
  X509V3_CTX context;
  X509V3_set_ctx(&context, issuer != nullptr ? issuer : made, made, nullptr, nullptr, 0);
  terms.extensions.insert(terms.extensions.end(), {{NID_subject_key_identifier, "hash"},
                                                   {NID_authority_key_identifier, "keyid:always"}});
  for (const auto& [id, value] : terms.extensions) {
    const std::unique_ptr<X509_EXTENSION, decltype(&X509_EXTENSION_free)> extension(
        X509V3_EXT_nconf_nid(nullptr, &context, id, value.c_str()), X509_EXTENSION_free);
    if (!extension || X509_add_ext(made, extension.get(), -1) != 1)
      return OpenSslFailure("make a certificate");
  }
  if (X509_sign(made, issuer_key, EVP_sha256()) <= 0) return OpenSslFailure("sign a certificate");
  return owner;
}

template <typename Write>
std::string Written(Write write) {
  const Bio memory(BIO_new(BIO_s_mem()), BIO_free);
  write(memory.get());
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(memory.get(), &bytes);
  return {bytes, static_cast<size_t>(size)};
}

}  // namespace

Failure OpenSslFailure(std::string_view action) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return Fail(Code::kSystem, "cannot {}: {}", action,
              reason != nullptr ? reason : "OpenSSL failed");
}

Result<PrivateKey> MakePrivateKey() {
  PrivateKey key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  if (!key) return OpenSslFailure("make a key");
  return key;
}

Result<Authority> Authority::Make(std::string_view name) {
  constexpr int kTenYears = 3650;
  Authority authority;
  CF_ASSIGN(authority.key_, MakePrivateKey());
  Terms terms{std::string(name),
              kTenYears,
              {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
               {NID_key_usage, "critical,keyCertSign"}}};
  CF_ASSIGN(authority.certificate_,
            Sign(std::move(terms), authority.key_.get(), nullptr, authority.key_.get()));
  return authority;
}

Result<Authority> Authority::Read(std::string_view pem) {
  const Bio memory(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  Authority authority;
  authority.certificate_.reset(PEM_read_bio_X509(memory.get(), nullptr, nullptr, nullptr),
                               X509_free);
  authority.key_.reset(PEM_read_bio_PrivateKey(memory.get(), nullptr, nullptr, nullptr),
                       EVP_PKEY_free);
  if (!authority.certificate_ || !authority.key_)
    return OpenSslFailure("read a certificate authority");
  return authority;
}

std::string Authority::CertificatePem() const {
  return Written([&](BIO* out) { PEM_write_bio_X509(out, certificate_.get()); });
}

std::string Authority::Pem() const {
  return CertificatePem() + Written([&](BIO* out) {
           PEM_write_bio_PrivateKey(out, key_.get(), nullptr, nullptr, 0, nullptr, nullptr);
         });
}

Result<Certificate> Authority::Issue(const std::string& host, const PrivateKey& key) const {
  return Sign({host,
               30,
               {{NID_basic_constraints, "critical,CA:FALSE"},
                {NID_key_usage, "critical,digitalSignature"},
                {NID_ext_key_usage, "serverAuth"},
                {NID_subject_alt_name, "DNS:" + host}}},
              key.get(), certificate_.get(), key_.get());
}

}  // namespace capfence
