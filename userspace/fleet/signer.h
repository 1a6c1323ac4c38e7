// Signs and encrypts values with the fleet key, before they go to etcd.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "graph/crypto.h"

namespace capfence::fleet {

// Refuses a file that is short, or that anyone but its owner can use.
Result<std::string> ReadFleetKey(const std::string& path);

class Signer {
 public:
  Signer(std::string_view key, std::string prefix) : key_(key), prefix_(std::move(prefix)) {}

  // The MAC in base64url, a space, and the text. It verifies for no other `kind` or prefix.
  std::string Sign(std::string_view kind, std::string_view text) const;
  std::optional<std::string_view> Verify(std::string_view kind, std::string_view signed_text) const;
  static std::string_view MacOf(std::string_view signed_text) {
    return signed_text.substr(0, kMacChars);
  }

  // This does not authenticate, so the result has to go inside a signed value.
  std::string Encrypt(std::string_view text) const;
  std::optional<std::string> Decrypt(std::string_view encrypted) const;

 private:
  static constexpr size_t kMacChars = 43;

  Digest Mac(std::string_view kind, std::string_view text) const;

  Hmac key_;
  std::string prefix_;
};

}  // namespace capfence::fleet
