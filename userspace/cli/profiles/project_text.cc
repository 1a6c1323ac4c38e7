#include "cli/profiles/project_text.h"

#include <algorithm>
#include <boost/json/serialize.hpp>

#include <set>
#include "base/paths.h"
#include "base/text.h"
#include "files/credentials.h"

namespace capfence::cli {
namespace {

std::string Portable(const std::string& path, const std::string& project, const std::string& home) {
  if (path == project) return ".";
  if (project != "/" && IsWithin(path, project)) return "." + path.substr(project.size());
  return home.size() > 1 && IsWithin(path, home) ? "~" + path.substr(home.size()) : path;
}

// What is written becomes `rw`, which keeps git's hooks and their like read-only.
std::optional<ProfileSetting> SettingFor(const Grant& grant, const std::vector<Grant>& all,
                                         const std::string& project, const std::string& home) {
  const auto* place = std::get_if<PathScope>(&grant.scope);
  if (grant.cls == Class::kNetConnect) return ProfileSetting{"connect", FormatScope(grant.scope)};
  if (place == nullptr || grant.cls == Class::kUnixConnect)
    return ProfileSetting{"grant", FormatGrant(grant)};
  const auto covers = [&](const Grant& other) {
    const auto* tree = std::get_if<PathScope>(&other.scope);
    return tree != nullptr && other.cls != Class::kUnixConnect &&
           IsWithin(place->path, tree->path) &&
           (other.cls == Class::kFsWrite || tree->path != place->path);
  };
  // `ro` within `rw` would take the writing away.
  if (grant.cls != Class::kFsWrite && std::ranges::any_of(all, covers)) return std::nullopt;
  return ProfileSetting{grant.cls == Class::kFsWrite ? "rw" : "ro",
                        Portable(place->path, project, home)};
}

// A JSON string is a TOML one too.
std::string Quoted(const std::string& value) {
  return boost::json::serialize(boost::json::string_view(Printable(value)));
}

}  // namespace

std::string ProjectText(ProfileSettings typed, const std::vector<Grant>& grants,
                        const std::string& project, const std::string& home) {
  std::set<std::string> left_out;
  std::erase_if(typed, [&](const ProfileSetting& setting) {
    const size_t equals = setting.value.find('=');
    if (setting.key != "env" || equals == std::string::npos) return false;
    left_out.insert(fmt::format("env = {}", Quoted(setting.value.substr(0, equals) + "=...")));
    return true;
  });
  for (ProfileSetting& setting : typed) {
    if (setting.key == "ro" || setting.key == "rw")
      setting.value = Portable(setting.value, project, home);
  }
  std::vector<Grant> kept;
  for (const Grant& grant : grants) {
    const auto* place = std::get_if<PathScope>(&grant.scope);
    if (place == nullptr || grant.cls == Class::kUnixConnect || !HoldsCredentials(place->path)) {
      kept.push_back(grant);
    } else {
      left_out.insert(fmt::format("{} = {}", grant.cls == Class::kFsWrite ? "rw" : "ro",
                                  Quoted(Portable(place->path, project, home))));
    }
  }
  for (const Grant& grant : kept) {
    const std::optional<ProfileSetting> setting = SettingFor(grant, kept, project, home);
    if (setting && std::ranges::count(typed, *setting) == 0) typed.push_back(*setting);
  }
  std::string text = left_out.empty()
                         ? ""
                         : "# These were used too, and are left out because they may hold keys:\n";
  for (const std::string& line : left_out) text += fmt::format("#   {}\n", line);
  for (const ProfileKey& key : ProfileKeys()) {
    if (key.name == "name" || key.name == "user") continue;  // They are of one run, on one host.
    std::string values;
    for (const auto& [name, value] : typed) {
      if (name != key.name) continue;
      values += key.takes == ProfileKey::Takes::kMany  ? fmt::format("  {},\n", Quoted(value))
                : key.takes == ProfileKey::Takes::kOne ? Quoted(value)
                                                       : value;
    }
    if (values.empty()) continue;
    text += fmt::format("{} = {}\n", key.name,
                        key.takes == ProfileKey::Takes::kMany ? "[\n" + values + "]" : values);
  }
  return text;
}

}  // namespace capfence::cli
