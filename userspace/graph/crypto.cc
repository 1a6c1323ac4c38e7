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

constexpr size_t kNonceBytes = 12;
constexpr size_t kTagBytes = 16;

// It writes `tag` when it encrypts, and otherwise checks it.
std::optional<std::string> RunGcm(bool encrypts, const Digest& key, std::string_view nonce,
                                  std::string_view context, std::string_view in, std::string& tag) {
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> owner(EVP_CIPHER_CTX_new(),
                                                                              EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* cipher = owner.get();
  std::string out(in.size(), '\0');
  int length = 0;
  AbortUnless(cipher != nullptr &&
              EVP_CipherInit_ex2(cipher, EVP_aes_256_gcm(), Unsigned(BytesOf(key)), Unsigned(nonce),
                                 encrypts ? 1 : 0, nullptr) == 1 &&
              EVP_CipherUpdate(cipher, nullptr, &length, Unsigned(context),
                               static_cast<int>(context.size())) == 1 &&
              EVP_CipherUpdate(cipher, Unsigned(out.data()), &length, Unsigned(in),
                               static_cast<int>(in.size())) == 1);
  if (!encrypts)
    AbortUnless(EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, kTagBytes, tag.data()) == 1);
  if (EVP_CipherFinal_ex(cipher, Unsigned(out.data() + out.size()), &length) != 1)
    return std::nullopt;
  if (encrypts)
    AbortUnless(EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, kTagBytes, tag.data()) == 1);
  return out;
}

}  // namespace

std::string Encrypt(const Digest& key, std::string_view context, std::string_view plain) {
  const std::string nonce = RandomBytes(kNonceBytes);
  std::string tag(kTagBytes, '\0');
  const std::optional<std::string> sealed = RunGcm(true, key, nonce, context, plain, tag);
  AbortUnless(sealed.has_value());
  return nonce + tag + *sealed;
}

std::optional<std::string> Decrypt(const Digest& key, std::string_view context,
                                   std::string_view sealed) {
  if (sealed.size() < kNonceBytes + kTagBytes) return std::nullopt;
  std::string tag(sealed.substr(kNonceBytes, kTagBytes));
  return RunGcm(false, key, sealed.substr(0, kNonceBytes), context,
                sealed.substr(kNonceBytes + kTagBytes), tag);
}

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
