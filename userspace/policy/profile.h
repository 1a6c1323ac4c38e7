// A profile as it is written: in a policy's [profiles.NAME], in a project's capfence.toml, or built
// in. Its keys are the options of `capfence run`, which the command then reads as its own.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace capfence {

class Reader;
struct Item;

struct ProfileKey {
  enum class Takes : uint8_t { kFlag, kOne, kMany };
  std::string_view name;  // The option's, with _ for each -.
  Takes takes = Takes::kMany;
};
std::span<const ProfileKey> ProfileKeys();

// One value of one key. That of a flag is "true".
struct ProfileSetting {
  std::string key;
  std::string value;

  bool operator==(const ProfileSetting&) const = default;
};
using ProfileSettings = std::vector<ProfileSetting>;

inline constexpr size_t kMostProfileBytes = size_t{64} << 10;

// Both fail with `bad_policy` as "FILE:LINE: cause". They check the shape, and not the scopes.
Result<ProfileSettings> ReadProfileSettings(const Reader& reader, const Item& table);
Result<ProfileSettings> ParseProfile(std::string_view file_name, std::string_view text);

}  // namespace capfence
