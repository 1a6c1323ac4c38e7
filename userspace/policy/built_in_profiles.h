// The profiles that come with capfence. A policy's profile of the same name takes the place of one.
#pragma once

#include <span>
#include <string_view>

namespace capfence {

struct BuiltInProfile {
  std::string_view name;
  std::string_view summary;
  std::string_view text;  // As capfence.toml has it.
};

// The agents come first, so that an agent's home wins over a toolchain's.
std::span<const BuiltInProfile> BuiltInProfiles();
const BuiltInProfile* FindBuiltInProfile(std::string_view name);  // Null if there is none.

}  // namespace capfence
