// All that needs the key of the secrets: their values as they are stored, and their placeholders.
#pragma once

#include "graph/model.h"

namespace capfence {

// In each placeholder that has room. It tells whoever finds one that no key has leaked.
inline constexpr std::string_view kPlaceholderMark = "capfence";

inline constexpr size_t kShortestSecret = 8;
inline constexpr size_t kLongestSecret = 8192;

// Whether a header can carry `value`. No error quotes it.
Result<> CheckSecretValue(std::string_view value);

// The start of a key that only says what kind it is, such as "sk-ant-api03-". Often empty.
std::string_view PublicPrefixOf(std::string_view value);

// Any thread may use it.
class Vault {
 public:
  explicit Vault(std::string_view key);

  // The result opens only for a secret with the same name, id and hosts.
  std::string Seal(const Secret& secret, std::string_view value) const;
  Result<std::string> Open(const Secret& secret) const;

  // It has the secret's prefix and length, and is another in each sandbox.
  std::string PlaceholderOf(const Secret& secret, SandboxId sandbox) const;

  // A hash of text that has a value in it, against which nobody can test a guess without the key.
  Digest Fingerprint(std::string_view text) const { return Derive("fingerprint", text); }

 private:
  Digest Derive(std::string_view purpose, std::string_view text) const;

  Digest key_;
};

}  // namespace capfence
