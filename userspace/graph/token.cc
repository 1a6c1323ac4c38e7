#include "graph/token.h"

#include <endian.h>

#include <bit>
#include <boost/endian/arithmetic.hpp>
#include <cstring>

#include "base/encoding.h"

namespace capfence {
namespace {

constexpr std::string_view kPrefix = "cf1_";
constexpr uint16_t kVersion = 1;
constexpr std::string_view kTokenDomain{"capfence token\0", 15};
constexpr std::string_view kLinkDomain{"capfence link\0", 14};

// A token's bytes. Their count is a multiple of three, so the text has no spare bits.
struct TokenBytes {
  boost::endian::big_uint16_t version;
  boost::endian::big_uint32_t key_id;
  boost::endian::big_uint64_t capability;
  boost::endian::big_uint64_t holder;
  boost::endian::big_uint16_t cls;
  boost::endian::big_uint64_t epoch;
  Digest link;
  Digest mac;  // Of all the fields above.
};
static_assert(sizeof(TokenBytes) == 96);
constexpr size_t kBodyBytes = sizeof(TokenBytes) - sizeof(Digest);
constexpr size_t kTokenChars = kPrefix.size() + sizeof(TokenBytes) / 3 * 4;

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

Digest MacOf(const Hmac& key, const TokenBytes& token) {
  std::array<char, kTokenDomain.size() + kBodyBytes> message{};
  std::memcpy(message.data() + kTokenDomain.copy(message.data(), message.size()), &token,
              kBodyBytes);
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
  TokenBytes token{
      kVersion,     key_id,     claims.capability, claims.holder, static_cast<uint16_t>(claims.cls),
      claims.epoch, claims.link};
  token.mac = MacOf(key, token);
  return std::string(kPrefix) +
         EncodeBase64Url({reinterpret_cast<const char*>(&token), sizeof(token)});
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

  TokenBytes in{};
  bytes->copy(reinterpret_cast<char*>(&in), sizeof(in));
  const auto key = keys_.find(in.key_id.value());
  if (key == keys_.end() || !EqualInConstantTime(MacOf(key->second, in), in.mac) ||
      in.version != kVersion) {
    return Fail(Code::kForged, "the token is not authentic: it was changed, or made elsewhere");
  }
  return Claims{in.capability, in.holder, static_cast<Class>(in.cls.value()), in.epoch, in.link};
}

}  // namespace capfence
