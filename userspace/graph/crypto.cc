#include "graph/crypto.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <cstdio>
#include <cstdlib>

namespace capfence {
namespace {

// There is no safe value to go on with. Enforcement continues while the daemon is down.
void AbortUnless(bool succeeded) {
  if (succeeded) return;
  std::fputs("capfence: OpenSSL failed\n", stderr);
  ERR_print_errors_fp(stderr);
  std::abort();
}

const unsigned char* Unsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
unsigned char* Unsigned(char* bytes) { return reinterpret_cast<unsigned char*>(bytes); }

}  // namespace

Digest Sha256(std::string_view bytes) {
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  thread_local const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(
      EVP_MD_CTX_new(), EVP_MD_CTX_free);
  Digest digest;
  AbortUnless(context && EVP_DigestInit_ex2(context.get(), kSha256, nullptr) == 1 &&
              EVP_DigestUpdate(context.get(), bytes.data(), bytes.size()) == 1 &&
              EVP_DigestFinal_ex(context.get(), Unsigned(digest.data()), nullptr) == 1);
  return digest;
}

bool EqualInConstantTime(const Digest& a, const Digest& b) {
  return CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

uint64_t RandomNumber() {
  uint64_t number = 0;
  AbortUnless(RAND_bytes(reinterpret_cast<unsigned char*>(&number), sizeof(number)) == 1);
  return number;
}

std::string RandomBytes(size_t count) {
  std::string bytes(count, '\0');
  AbortUnless(RAND_priv_bytes(Unsigned(bytes.data()), static_cast<int>(count)) == 1);
  return bytes;
}

Hmac::Hmac(std::string_view key) {
  static EVP_MAC* const kHmac = EVP_MAC_fetch(nullptr, "HMAC", nullptr);
  AbortUnless(kHmac != nullptr);
  context_.reset(EVP_MAC_CTX_new(kHmac));
  std::string digest = "SHA256";
  const std::array parameters = {
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_end()};
  AbortUnless(context_ &&
              EVP_MAC_init(context_.get(), Unsigned(key), key.size(), parameters.data()) == 1);
}

Digest Hmac::Sign(std::string_view message) const {
  Digest mac;
  size_t length = 0;
  AbortUnless(EVP_MAC_init(context_.get(), nullptr, 0, nullptr) == 1 &&
              EVP_MAC_update(context_.get(), Unsigned(message), message.size()) == 1 &&
              EVP_MAC_final(context_.get(), Unsigned(mac.data()), &length, mac.size()) == 1);
  return mac;
}

void Hmac::Deleter::operator()(evp_mac_ctx_st* context) const { EVP_MAC_CTX_free(context); }

}  // namespace capfence
