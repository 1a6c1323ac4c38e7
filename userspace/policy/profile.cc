#include "policy/profile.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "policy/reader.h"
#include "policy/spelling.h"

namespace capfence {
namespace {

using enum ProfileKey::Takes;

constexpr auto kKeys = std::to_array<ProfileKey>({
    {"profile"},
    {"grant"},
    {"ro"},
    {"rw"},
    {"tool"},
    {"connect"},
    {"http"},
    {"secret"},
    {"env_secret"},
    {"except"},
    {"publish"},
    {"env"},
    {"env_file"},
    {"keep_fd"},
    {"workdir", kFlag},
    {"scratch", kFlag},
    {"private_net", kFlag},
    {"nested", kFlag},
    {"no_base", kFlag},
    {"no_delegate", kFlag},
    {"keep_env", kFlag},
    {"name", kOne},
    {"group", kOne},
    {"home", kOne},
    {"agent", kOne},
    {"ttl", kOne},
    {"tasks", kOne},
    {"memory", kOne},
    {"cpus", kOne},
    {"user", kOne},
});

// A key may have the option's own hyphens, and that of a list may be in the plural.
Result<ProfileKey> FindKey(const Reader& reader, const Item& item) {
  std::string name = item.key;
  std::ranges::replace(name, '-', '_');
  std::vector<std::string_view> names;
  for (const ProfileKey& key : kKeys) {
    if (name == key.name || (key.takes == kMany && name == fmt::format("{}s", key.name)))
      return key;
    names.push_back(key.name);
  }
  return reader.FailAt(item, "a profile has no key {}{}", Quote(item.key), DidYouMean(name, names));
}

Result<std::string> ValueOf(const Reader& reader, const ProfileKey& key, const Item& value) {
  if (value.kind != Item::Kind::kString && value.kind != Item::Kind::kInteger) {
    return reader.FailAt(value, "{} takes {} in quotes, not {}", key.name,
                         key.takes == kMany ? "values" : "a value", value.kind_name);
  }
  if (value.text.empty() || value.text.find('\0') != std::string::npos)
    return reader.FailAt(value, "a value of {} is empty, or has a NUL", key.name);
  return value.text;
}

}  // namespace

std::span<const ProfileKey> ProfileKeys() { return kKeys; }

Result<ProfileSettings> ReadProfileSettings(const Reader& reader, const Item& table) {
  ProfileSettings settings;
  CF_ASSIGN(const auto items, reader.Entries(&table));
  for (const Item& item : items) {
    CF_ASSIGN(const ProfileKey key, FindKey(reader, item));
    if (key.takes == kFlag) {
      if (item.kind != Item::Kind::kBoolean)
        return reader.FailAt(item, "{} is true or false, not {}", key.name, item.kind_name);
      if (item.text == "true") settings.push_back({std::string(key.name), item.text});
      continue;
    }
    const bool is_list = key.takes == kMany && item.kind == Item::Kind::kArray;
    for (const Item& value : is_list ? std::span(item.children) : std::span(&item, 1)) {
      CF_ASSIGN(std::string text, ValueOf(reader, key, value));
      settings.push_back({std::string(key.name), std::move(text)});
    }
  }
  return settings;
}

Result<ProfileSettings> ParseProfile(std::string_view file_name, std::string_view text) {
  const ParseOptions options{std::string(file_name)};
  CF_ASSIGN(const Item root, ParseDocument(file_name, text));
  return ReadProfileSettings(Reader(options), root);
}

}  // namespace capfence
