#include "graph/token.h"

#include <endian.h>

#include <algorithm>
#include <bit>

#include "base/encoding.h"

namespace capfence {
namespace {

constexpr std::string_view kPrefix = "cf1_";
constexpr uint16_t kVersion = 1;
constexpr std::string_view kTokenDomain{"capfence token\0", 15};
constexpr std::string_view kLinkDomain{"capfence link\0", 14};

// With the MAC that makes 96 bytes, a multiple of three, so the text has no spare bits.
constexpr size_t kBodyBytes = 64;
constexpr size_t kTokenChars = kPrefix.size() + (kBodyBytes + sizeof(Digest)) / 3 * 4;

void Put(std::string& out, uint64_t value, int width) {
  const auto bytes = std::bit_cast<std::array<char, 8>>(htobe64(value));
  out.append(bytes.end() - width, width);
}

void PutScopes(std::string& out, const std::vector<Scope>& scopes) {
  Put(out, scopes.size(), 4);
  for (const Scope& scope : scopes) {
    const std::string text = FormatScope(scope);
    Put(out, text.size(), 4);
    out += text;
  }
}

uint64_t Take(std::string_view& in, size_t width) {
  uint64_t value = 0;
  for (const char byte : in.substr(0, width)) value = value << 8 | static_cast<uint8_t>(byte);
  in.remove_prefix(width);
  return value;
}

Digest TakeDigest(std::string_view& in) {
  Digest digest;
  std::copy_n(in.begin(), digest.size(), digest.begin());
  in.remove_prefix(digest.size());
  return digest;
}

Digest MacOf(const Hmac& key, std::string_view body) {
  std::array<char, kTokenDomain.size() + kBodyBytes> message{};
  body.copy(message.data() + kTokenDomain.copy(message.data(), message.size()), kBodyBytes);
  return key.Sign({message.data(), message.size()});
}

}  // namespace

Claims ClaimsOf(const Capability& capability, EpochNumber epoch) {
  return {capability.id, capability.holder, capability.cls, epoch, capability.link};
}

Digest LinkOf(const Capability& capability, const Digest& parent_link) {
  constexpr size_t kUsualBytes = 256;
  std::string message;
  message.reserve(kUsualBytes);
  message += kLinkDomain;
  message += BytesOf(parent_link);
  Put(message, capability.id, 8);
  Put(message, capability.expires, 8);
  Put(message, capability.delegable ? 1 : 0, 1);
  PutScopes(message, capability.scopes.allow);
  PutScopes(message, capability.scopes.exclude);
  return Sha256(message);
}

void Keyring::Add(uint32_t id, std::string_view secret) { keys_.emplace(id, secret); }

std::vector<uint32_t> Keyring::Ids() const {
  std::vector<uint32_t> ids;
  ids.reserve(keys_.size());
  for (const auto& [id, key] : keys_) ids.push_back(id);
  return ids;
}

std::string Keyring::Sign(const Claims& claims) const {
  const auto& [key_id, key] = *keys_.rbegin();
  std::string bytes;
  bytes.reserve(kBodyBytes + sizeof(Digest));
  Put(bytes, kVersion, 2);
  Put(bytes, key_id, 4);
  Put(bytes, claims.capability, 8);
  Put(bytes, claims.holder, 8);
  Put(bytes, IndexOf(claims.cls), 2);
  Put(bytes, claims.epoch, 8);
  bytes += BytesOf(claims.link);
  bytes += BytesOf(MacOf(key, bytes));
  return std::string(kPrefix) + EncodeBase64Url(bytes);
}

Result<Claims> Keyring::Verify(std::string_view token) const {
  if (!token.starts_with(kPrefix)) {
    return Fail(Code::kMalformed, "this is not a token: it does not start with {}", kPrefix);
  }
  if (token.size() != kTokenChars) {
    return Fail(Code::kMalformed, "this is not a token: it has {} characters, not {}", token.size(),
                kTokenChars);
  }
  const auto bytes = DecodeBase64Url(token.substr(kPrefix.size()));
  if (!bytes) return Fail(Code::kMalformed, "this is not a token: it is not base64url");

  std::string_view in = *bytes;
  const uint64_t version = Take(in, 2);
  const auto key = keys_.find(static_cast<uint32_t>(Take(in, 4)));
  const Claims claims{Take(in, 8), Take(in, 8), static_cast<Class>(Take(in, 2)), Take(in, 8),
                      TakeDigest(in)};
  const std::string_view body = std::string_view(*bytes).substr(0, kBodyBytes);
  if (key == keys_.end() || !EqualInConstantTime(MacOf(key->second, body), TakeDigest(in)) ||
      version != kVersion) {
    return Fail(Code::kForged, "the token is not authentic: it was changed, or made elsewhere");
  }
  return claims;
}

}  // namespace capfence
