#include "cli/profiles/review.h"

#include "base/paths.h"
#include "base/text.h"
#include "cli/output/report.h"
#include "cli/output/table.h"
#include "cli/profiles/project.h"
#include "files/credentials.h"
#include "files/protected_paths.h"
#include "policy/built_in_profiles.h"

namespace capfence::cli {
namespace {

enum class Risk : uint8_t { kNone, kSome, kHigh };

struct Note {
  Risk risk = Risk::kNone;
  std::string text;
};

Note NoteOnProfile(const std::string& name) {
  const BuiltInProfile* profile = FindBuiltInProfile(name);
  if (profile == nullptr) return {Risk::kSome, "`capfence profile show` says what that gives"};
  for (const auto& [key, value] : ParseProfile(name, profile->text).value_or(ProfileSettings())) {
    if (key == "home")
      return {Risk::kSome,
              fmt::format("it can write the project, and may get the home {} and any login there",
                          value)};
  }
  return {};
}

Note NoteOnPath(const ProfileSetting& setting, std::string path, const std::string& project) {
  const bool is_prefix = path.ends_with('*');
  if (is_prefix) path.pop_back();
  const std::string place = is_prefix ? path : ResolvePath(path).value_or(path);
  const bool is_inside = IsWithin(place, project) && !(is_prefix && place == project);
  if (!is_inside && (MayReachCredentials({place, is_prefix}) ||
                     (is_prefix ? project.starts_with(place) : IsWithin(project, place))))
    return {Risk::kHigh, "outside the project, and MAY HOLD KEYS"};
  // Only `rw` keeps such files read-only within a tree.
  if ((setting.key == "rw" && RunsOutside(place)) ||
      (setting.key == "grant" && setting.value.starts_with("fs:write=")))
    return {Risk::kHigh, "it can write what YOUR TOOLS WILL RUN, such as git's hooks"};
  return is_inside ? Note() : Note{Risk::kSome, "outside the project"};
}

Note NoteOn(const ProfileSetting& setting, const std::string& project) {
  const auto& [key, value] = setting;
  if (key == "keep_env") return {Risk::kHigh, "it gets all your variables, keys included"};
  if (key == "env" && value.find('=') == std::string::npos)
    return {Risk::kHigh, "it can read that variable"};
  if (key == "env_secret") return {Risk::kHigh, "that host gets the variable's value"};
  if (key == "home") return {Risk::kHigh, "it gets all that other sandboxes keep in that home"};
  if (key == "user") return {Risk::kHigh, "under sudo, it runs as that user"};
  if (key == "secret") return {Risk::kSome, "it can use that key of yours"};
  if (key == "profile") return NoteOnProfile(value);
  const std::string path(GrantedPathOf(setting));
  return path.empty() ? Note() : NoteOnPath(setting, path, project);
}

}  // namespace

std::string Review(const std::filesystem::path& file, const std::string& text,
                   const ProfileSettings& settings) {
  Table table(LongWords::kKeep);
  for (const Risk risk : {Risk::kNone, Risk::kSome, Risk::kHigh}) {
    for (const ProfileSetting& setting : settings) {
      const Note note = NoteOn(setting, file.parent_path());
      if (note.risk == risk) table.Add({"  " + setting.key, setting.value, note.text});
    }
  }
  return fmt::format("{}\nWith {}, each `capfence run` in that folder gets:\n{}",
                     ShowDocument(text), Printable(file.native()),
                     settings.empty() ? "  nothing\n" : table.Render());
}

}  // namespace capfence::cli
