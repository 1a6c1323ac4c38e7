#include "cli/profiles/apply.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "base/paths.h"
#include "base/text.h"
#include "cli/flags/paths.h"
#include "cli/flags/scopes.h"
#include "policy/built_in_profiles.h"

#include "client/call.h"
#include "protocol/policy.h"

namespace capfence::cli {
namespace {

namespace fs = std::filesystem;

const Option* OptionFor(const Options& options, std::string_view key) {
  std::string name = fmt::format("--{}", key);
  std::ranges::replace(name, '_', '-');
  const auto found = std::ranges::find(options, name, &Option::name);
  return found != options.end() ? &*found : nullptr;
}

Words& ListOf(const Options& options, std::string_view key) {
  return *std::get<Words*>(OptionFor(options, key)->slot);
}

bool IsTyped(const Options& options, std::string_view flag) {
  const Option* option = OptionFor(options, flag);
  return option != nullptr && *std::get<bool*>(option->slot);
}

void AddNamed(const ProfileSettings& settings, Words& names) {
  for (const auto& [key, value] : settings) {
    if (key == "profile" && std::ranges::count(names, value) == 0) names.push_back(value);
  }
}

bool Has(const ProfileSettings& settings, std::string_view key) {
  return std::ranges::count(settings, key, &ProfileSetting::key) > 0;
}

// `scratch` and `home` are two values of one choice, which the earlier profile makes.
void Append(const ProfileSettings& more, ProfileSettings& settings) {
  const bool has_scratch = Has(settings, "scratch");
  std::ranges::copy_if(more, std::back_inserter(settings), [&](const ProfileSetting& setting) {
    return !has_scratch || setting.key != "home";
  });
}

// Appends the settings of the profiles in `names`, and of those that they name. It returns the
// names that are left to the daemon.
Result<Words> Collect(const v1::Client& client, Words names, ProfileSettings& settings) {
  AddNamed(settings, names);
  if (names.empty()) return names;
  CF_ASSIGN(const auto of_policy, Call(client, protocol::kListProfiles));
  Words for_daemon;
  std::map<const BuiltInProfile*, ProfileSettings> built_in;
  for (size_t i = 0; i < names.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    const auto found = std::ranges::find(of_policy.profiles, names[i], &protocol::Profile::name);
    const BuiltInProfile* own = FindBuiltInProfile(names[i]);
    if (found == of_policy.profiles.end() && own != nullptr) {
      CF_ASSIGN(built_in[own], ParseProfile(own->name, own->text));
    } else if (found == of_policy.profiles.end() || (found->settings.empty() && !IsUser())) {
      for_daemon.push_back(names[i]);
    } else {
      for (const std::string& grant : found->grants) settings.push_back({"grant", Unescape(grant)});
      ProfileSettings more;
      for (const auto& [key, value] : found->settings) more.push_back({key, value});
      Append(more, settings);
      AddNamed(settings, names);
    }
  }
  for (const auto& [profile, more] : built_in) Append(more, settings);
  return for_daemon;
}

std::string AbsolutePath(std::string_view typed) {
  std::error_code error;
  return (fs::absolute(ExpandTilde(typed).value_or(std::string(typed)), error) / ".")
      .lexically_normal()
      .parent_path();
}

// A profile is written for many machines, so it may name what this one lacks. But within a tree
// that may be written, `ro` keeps a path from being made.
bool IsAbsentHere(const ProfileSetting& setting, const Words& writable) {
  const auto& [key, value] = setting;
  if (key == "env")
    return value.find('=') == std::string::npos && std::getenv(value.c_str()) == nullptr;
  if (key == "tool") return FindProgram(value).empty();
  if (key != "ro" || value.ends_with('*')) return false;
  const std::string path = AbsolutePath(value);
  std::error_code error;
  return !fs::exists(path, error) && std::ranges::none_of(writable, [&](const std::string& tree) {
    return IsWithin(path, AbsolutePath(tree));
  });
}

// `added` counts the values that each list has got, which go before those that it had.
Result<> Set(const Option& option, const std::string& value,
             std::map<std::string_view, ptrdiff_t>& added) {
  const Slot& slot = option.slot;
  if (const auto* flag = std::get_if<bool*>(&slot)) {
    **flag = true;
  } else if (const auto* text = std::get_if<std::string*>(&slot)) {
    if ((*text)->empty()) **text = value;
  } else if (const auto* texts = std::get_if<Words*>(&slot)) {
    (*texts)->insert((*texts)->begin() + added[option.name]++, value);
  } else if (const std::optional<uint64_t> number = ParseUnsigned(value); !number) {
    return Fail(Code::kBadRequest, "in a profile, {} takes a whole number, not {}",
                option.name.substr(2), Quote(value));
  } else if (const auto* numbers = std::get_if<std::vector<uint64_t>*>(&slot)) {
    (*numbers)->push_back(*number);
  } else if (auto* one = std::get<std::optional<uint64_t>*>(slot); !*one) {
    *one = number;
  }
  return {};
}

// A command that lacks one of these options can do without it. Any other might be a restriction.
bool OnlyAdds(std::string_view key) {
  constexpr std::string_view kKeys[] = {"agent",  "env",     "env_secret", "home",
                                        "nested", "scratch", "workdir"};
  return std::ranges::count(kKeys, key) > 0;
}

// Of two values for one variable, the first is from the profile that wins.
bool IsOverridden(const ProfileSetting& setting, std::set<std::string>& variables) {
  return setting.key == "env" &&
         !variables.insert(setting.value.substr(0, setting.value.find('='))).second;
}

}  // namespace

Result<> ApplyProfiles(const v1::Client& client, const Options& options,
                       ProfileSettings of_project) {
  ProfileSettings settings = std::move(of_project);
  Words& names = ListOf(options, "profile");
  CF_ASSIGN(names, Collect(client, names, settings));
  Words writable = ListOf(options, "rw");
  if (IsTyped(options, "scratch"))
    std::erase_if(settings, [](const ProfileSetting& setting) { return setting.key == "home"; });
  std::erase_if(settings, [&](const ProfileSetting& setting) {
    return setting.key == "rw" &&
           std::ranges::count(ListOf(options, "ro"), AbsolutePath(setting.value), AbsolutePath) > 0;
  });
  if (IsTyped(options, "workdir")) writable.emplace_back(".");
  for (const auto& [key, value] : settings) {
    if (key == "rw" || key == "workdir") writable.push_back(key == "rw" ? value : ".");
  }
  std::map<std::string_view, ptrdiff_t> added;
  std::set<std::string> unused, variables;
  for (const ProfileSetting& setting : settings) {
    if (setting.key == "profile" || IsAbsentHere(setting, writable) ||
        IsOverridden(setting, variables))
      continue;
    const Option* option = OptionFor(options, setting.key);
    if (option != nullptr) CF_TRY(Set(*option, setting.value, added));
    if (option == nullptr) unused.insert(setting.key);
  }
  if (!std::ranges::all_of(unused, OnlyAdds))
    return Fail(Code::kBadRequest, "this command can't apply a profile's {}: use `capfence run`",
                Join({unused.begin(), unused.end()}));
  if (!unused.empty())
    PrintToStderr(fmt::format("capfence: this command leaves out a profile's {}\n",
                              Join({unused.begin(), unused.end()})));
  return {};
}

ProfileSettings SettingsOf(const Options& options) {
  ProfileSettings settings;
  for (const ProfileKey& key : ProfileKeys()) {
    const Slot& slot = OptionFor(options, key.name)->slot;
    const auto add = [&](const std::string& value) {
      settings.push_back({std::string(key.name), value});
    };
    if (const auto* flag = std::get_if<bool*>(&slot); flag != nullptr && **flag) add("true");
    if (const auto* text = std::get_if<std::string*>(&slot); text != nullptr && !(*text)->empty())
      add(**text);
    if (const auto* texts = std::get_if<Words*>(&slot)) std::ranges::for_each(**texts, add);
    if (const auto* number = std::get_if<std::optional<uint64_t>*>(&slot);
        number != nullptr && **number)
      add(std::to_string(***number));
  }
  return settings;
}

}  // namespace capfence::cli
