#include "fleet/signer.h"

#include <openssl/evp.h>

#include "base/encoding.h"
#include "base/files.h"
#include "base/text.h"

namespace capfence::fleet {
namespace {

constexpr size_t kSaltBytes = 16;

// AES-256-CTR from a zero counter, which is sound since no key is used twice.
std::string AesCtr(const Digest& key, std::string text) {
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> context(
      EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  const std::array<unsigned char, 16> counter{};
  auto* bytes = reinterpret_cast<unsigned char*>(text.data());
  auto length = static_cast<int>(text.size());
  if (!context ||
      EVP_EncryptInit(context.get(), EVP_aes_256_ctr(),
                      reinterpret_cast<const unsigned char*>(key.data()), counter.data()) != 1 ||
      EVP_EncryptUpdate(context.get(), bytes, &length, bytes, length) != 1) {
    throw std::runtime_error("OpenSSL cannot encrypt with AES-256-CTR");
  }
  return text;
}

}  // namespace

Result<std::string> ReadFleetKey(const std::string& path) {
  return ReadKeyFile(path, "the fleet key");
}

Digest Signer::Mac(std::string_view kind, std::string_view text) const {
  return key_.Sign(fmt::format("capfence fleet{0}{1}{0}{2}{0}{3}", '\0', prefix_, kind, text));
}

std::string Signer::Sign(std::string_view kind, std::string_view text) const {
  return fmt::format("{} {}", EncodeBase64Url(BytesOf(Mac(kind, text))), text);
}

std::optional<std::string_view> Signer::Verify(std::string_view kind,
                                               std::string_view signed_text) const {
  if (signed_text.size() <= kMacChars || signed_text[kMacChars] != ' ') return std::nullopt;
  const std::string_view text = signed_text.substr(kMacChars + 1);
  Digest mac{};
  DecodeBase64Url(MacOf(signed_text)).value_or("").copy(mac.data(), mac.size());
  return EqualInConstantTime(mac, Mac(kind, text)) ? std::optional(text) : std::nullopt;
}

std::string Signer::Encrypt(std::string_view text) const {
  const std::string salt = RandomBytes(kSaltBytes);
  return EncodeBase64Url(salt + AesCtr(Mac("cipher", salt), std::string(text)));
}

std::optional<std::string> Signer::Decrypt(std::string_view encrypted) const {
  const std::optional<std::string> bytes = DecodeBase64Url(encrypted);
  if (!bytes || bytes->size() < kSaltBytes) return std::nullopt;
  return AesCtr(Mac("cipher", bytes->substr(0, kSaltBytes)), bytes->substr(kSaltBytes));
}

}  // namespace capfence::fleet
