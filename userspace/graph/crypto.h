// The few primitives that tokens and secrets need, from OpenSSL. A failure of OpenSSL ends the
// process.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct evp_mac_ctx_st;

namespace capfence {

using Digest = std::array<char, 32>;

inline std::string_view BytesOf(const Digest& digest) { return {digest.data(), digest.size()}; }

Digest Sha256(std::string_view bytes);
bool EqualInConstantTime(const Digest& a, const Digest& b);

uint64_t RandomNumber();
std::string RandomBytes(size_t count);

// AES-256-GCM with a random nonce. Decrypt gives nothing unless the key and `context` are the same,
// and the bytes are intact.
std::string Encrypt(const Digest& key, std::string_view context, std::string_view plain);
std::optional<std::string> Decrypt(const Digest& key, std::string_view context,
                                   std::string_view sealed);

// HMAC-SHA256 under one key. Keying once makes each use five times faster.
class Hmac {
 public:
  explicit Hmac(std::string_view key);
  Digest Sign(std::string_view message) const;

 private:
  struct Deleter {
    void operator()(evp_mac_ctx_st* context) const;
  };
  std::unique_ptr<evp_mac_ctx_st, Deleter> context_;
};

}  // namespace capfence
