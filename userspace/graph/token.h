// A token is a signed reference to a capability, under one epoch. docs/internals/formats.md gives
// the format.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "graph/crypto.h"
#include "graph/model.h"

namespace capfence {

struct Claims {
  CapabilityId capability = 0;
  SandboxId holder = 0;
  Class cls = Class::kFsRead;
  EpochNumber epoch = 0;
  Digest link{};
  bool operator==(const Claims&) const = default;
};

Claims ClaimsOf(const Capability& capability, EpochNumber epoch);

// Chains what a capability grants to its parent's link. A root's parent link is all zero.
Digest LinkOf(const Capability& capability, const Digest& parent_link);

class Keyring {
 public:
  static constexpr size_t kKeyBytes = 32;

  // The key with the highest id signs. Every key verifies.
  void Add(uint32_t id, std::string_view secret);
  void Remove(uint32_t id) { keys_.erase(id); }
  std::vector<uint32_t> Ids() const;  // In ascending order.

  std::string Sign(const Claims& claims) const;

  // Fails with `malformed` or `forged`, and never repeats any of the token.
  Result<Claims> Verify(std::string_view token) const;

 private:
  std::map<uint32_t, Hmac> keys_;
};

}  // namespace capfence
