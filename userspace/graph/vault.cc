#include "graph/vault.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace capfence {
namespace {

constexpr std::string_view kLowerCase = "abcdefghijklmnopqrstuvwxyz";
constexpr std::string_view kDigitsAndCapitals = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";

// The length of a short word in lower case, perhaps with a version number, and of the - or _ after
// it. 0 if `text` doesn't start so.
size_t TagLength(std::string_view text, size_t most_letters) {
  const size_t letters = std::min(text.find_first_not_of(kLowerCase), text.size());
  const size_t end = text.find_first_not_of("0123456789", letters);
  if (letters == 0 || letters > most_letters || end == std::string_view::npos || end - letters > 2)
    return 0;
  return text[end] == '-' || text[end] == '_' ? end + 1 : 0;
}

std::string ContextOf(const Secret& secret) {
  return fmt::format("{} {} {}", secret.key(), secret.id,
                     fmt::join(FormatScopes(secret.hosts), " "));
}

}  // namespace

Result<> CheckSecretValue(std::string_view value) {
  if (value.size() < kShortestSecret || value.size() > kLongestSecret) {
    return Fail(Code::kBadRequest, "a secret has {} to {} characters, and this one has {}",
                kShortestSecret, kLongestSecret, value.size());
  }
  if (value.find_first_of("\r\n") != std::string_view::npos)
    return Fail(Code::kBadRequest, "a secret goes into an HTTP header, so it must be one line");
  if (std::ranges::any_of(value, [](char c) { return c < ' ' || c > '~'; }))
    return Fail(Code::kBadRequest,
                "a secret goes into an HTTP header, so it must be printable ASCII");
  if (value.front() == ' ' || value.back() == ' ')
    return Fail(Code::kBadRequest, "a secret can't start or end with a space");
  return {};
}

// What is left must look like a key, or this could give away the first words of a passphrase.
std::string_view PublicPrefixOf(std::string_view value) {
  constexpr size_t kMostTags = 3;
  const auto leaves_a_key = [&](size_t length) {
    return value.size() >= length + kShortestSecret &&
           value.find_first_of(kDigitsAndCapitals, length) != std::string_view::npos;
  };
  for (const std::string_view known :
       {"AIza", "AKIA", "ASIA", "SG.", "ya29.", "github_pat_", "glpat-"}) {
    if (value.starts_with(known) && leaves_a_key(known.size()))
      return value.substr(0, known.size());
  }
  size_t length = 0;
  for (size_t tags = 0; tags < kMostTags; ++tags) {
    const size_t more = TagLength(value.substr(length), tags == 0 ? 4 : 7);
    if (more == 0 || !leaves_a_key(length + more)) break;
    length += more;
  }
  return value.substr(0, length);
}

Vault::Vault(std::string_view key) : key_(Sha256(key)) {}

Digest Vault::Derive(std::string_view purpose, std::string_view text) const {
  return Hmac(BytesOf(key_)).Sign(fmt::format("{}\n{}", purpose, text));
}

std::string Vault::Seal(const Secret& secret, std::string_view value) const {
  return Encrypt(Derive("encryption", ""), ContextOf(secret), value);
}

Result<std::string> Vault::Open(const Secret& secret) const {
  std::optional<std::string> value =
      Decrypt(Derive("encryption", ""), ContextOf(secret), secret.sealed);
  if (value) return std::move(*value);
  return Fail(Code::kSystem,
              "the secret {0} was stored under another key than the daemon has: put that key back, "
              "or run `capfence secret rotate {0}`",
              secret.name);
}

// Hex digits pass the check of any SDK.
// A long one ends in zeros: Claude Code knows a key by its end, and asks about each that is new.
std::string Vault::PlaceholderOf(const Secret& secret, SandboxId sandbox) const {
  constexpr size_t kFewestDigits = 16;
  constexpr size_t kMostDigits = 48;
  std::string placeholder = secret.prefix;
  if (secret.length >= placeholder.size() + kPlaceholderMark.size() + kFewestDigits)
    placeholder += kPlaceholderMark;
  const Digest digest = Derive("placeholder", fmt::format("{} {}", secret.id, sandbox));
  for (const char byte : std::span(digest).first(kMostDigits / 2))
    placeholder += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  placeholder.resize(secret.length, '0');
  return placeholder;
}

}  // namespace capfence
