// A project's capfence.toml, and whether its user has trusted those very bytes at that path.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "policy/profile.h"

namespace capfence::cli {

inline constexpr std::string_view kProjectFile = "capfence.toml";

// Those of this folder and of each above it, the nearest first.
std::vector<std::filesystem::path> FindProjectFiles();

// All of these act as the caller of sudo, if there is one.
Result<std::string> ReadProjectFile(const std::filesystem::path& file);
Result<std::optional<std::string>> TrustedTextOf(const std::filesystem::path& file);
Result<> SetTrustedText(const std::filesystem::path& file, const std::optional<std::string>& text);

// Its settings, with each relative path made absolute. It fails for a grant through a symlink
// within the project, which whoever writes there could point anywhere.
Result<ProfileSettings> ParseProjectFile(const std::filesystem::path& file, std::string_view text);

struct Project {
  ProfileSettings settings;
  std::string workdir;                   // Its folder, if it may be what sets `workdir`.
  std::vector<std::string> exact_paths;  // Those that it grants within its own folder.
};

// The nearest one that is trusted, or an empty one. If that file has changed it fails, since to
// go on without the file would drop its exceptions too.
Result<Project> TrustedProject();

// The path that a setting grants, as it is written. Empty if it grants none.
std::string_view GrantedPathOf(const ProfileSetting& setting);

}  // namespace capfence::cli
