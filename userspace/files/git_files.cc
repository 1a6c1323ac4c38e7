#include "files/git_files.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "base/fd.h"
#include "base/files.h"

namespace capfence {
namespace {

namespace fs = std::filesystem;
using FileList = std::vector<fs::path>;

constexpr std::string_view kPointer = "gitdir:";
constexpr int kDeepestNesting = 10;  // As git's own limit on includes.

// A sandbox may have left links and includes that lead in circles.
bool ExceedsLimits(const FileList& files, int depth) {
  return depth > kDeepestNesting || files.size() >= kMostProtectedPaths;
}

// Of whoever owns `path`. Empty if that is not known.
fs::path HomeOfOwner(const fs::path& path) {
  struct stat status{};
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  if (stat(path.c_str(), &status) == 0)
    getpwuid_r(status.st_uid, &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

// A sandbox may have left a FIFO or a device there.
std::string ReadSmallFile(const fs::path& path) {
  std::error_code error;
  if (!is_regular_file(path, error)) return "";
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  return ReadAll(file.get(), path.native(), size_t{4} << 20).value_or("");
}

std::string Trimmed(std::string_view text) {
  const size_t start = std::min(text.find_first_not_of(" \t\r\n"), text.size());
  return std::string(text.substr(start, text.find_last_not_of(" \t\r\n") + 1 - start));
}

std::string ConfigValue(std::string_view text) {
  std::string value;
  bool quoted = false;
  for (size_t i = 0; i < text.size() && (quoted || (text[i] != '#' && text[i] != ';')); ++i) {
    if (text[i] == '"') {
      quoted = !quoted;
    } else {
      value += text[text[i] == '\\' && i + 1 < text.size() ? ++i : i];
    }
  }
  return Trimmed(value);
}

FileList Entries(const fs::path& folder) {
  FileList entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; at != end; at.increment(error))
    entries.push_back(*at);
  return entries;
}

// A hook is often a link to a script in the tree.
void AddHooks(const fs::path& folder, FileList& files) {
  files.push_back(folder);
  std::error_code error;
  for (const fs::path& hook : Entries(folder)) {
    if (!ExceedsLimits(files, 0) && is_symlink(hook, error)) files.push_back(hook);
  }
  // husky's stubs are in .husky/_, and run the scripts of the same names above them.
  if (folder.filename() == "_") files.push_back(folder.parent_path());
}

// With the files that it includes, and the hooks that it names.
void AddConfig(const fs::path& config, const fs::path& top, FileList& files, int depth) {
  if (ExceedsLimits(files, depth)) return;
  files.push_back(config);
  std::istringstream lines(ReadSmallFile(config));
  std::string section;
  for (std::string line; !ExceedsLimits(files, 0) && std::getline(lines, line);) {
    line = Trimmed(line);
    const size_t equals = line.find('=', line.starts_with('[') ? line.find(']') : 0);
    std::string name = line.substr(0, equals);
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    if (name.starts_with('[')) {
      section = name.substr(1, name.find_first_of(" \"]") - 1);
      name.erase(0, name.rfind(']') + 1);
    }
    name = Trimmed(name);
    std::string value = equals == std::string::npos ? "" : ConfigValue(line.substr(equals + 1));
    if (value.starts_with("~/")) value.replace(0, 1, HomeOfOwner(config).native());
    if (value.empty()) continue;
    if (section == "core" && name == "hookspath")
      AddHooks((top / value / ".").lexically_normal().parent_path(), files);
    if (section.starts_with("include") && name == "path")
      AddConfig(config.parent_path() / value, top, files, depth + 1);
  }
}

// A submodule's name can have slashes.
void AddModules(const fs::path& folder, const fs::path& top, FileList& files, int depth) {
  std::error_code error;
  for (const fs::path& entry : Entries(folder)) {
    if (ExceedsLimits(files, depth)) return;
    if (IsGitFolder(entry)) {
      AddGitFolder(entry, entry, files, depth + 1);
    } else if (!is_symlink(entry, error)) {
      AddModules(entry, top, files, depth + 1);
    }
  }
}

}  // namespace

bool IsGitFolder(const fs::path& folder) {
  std::error_code error;
  return exists(folder / "HEAD", error) &&
         (exists(folder / "commondir", error) ||
          (exists(folder / "objects", error) && exists(folder / "refs", error)));
}

// `commondir` would send git to another folder for its hooks and its configuration.
void AddGitFolder(const fs::path& folder, const fs::path& top, FileList& files, int depth) {
  if (ExceedsLimits(files, depth)) return;
  files.push_back(folder / "commondir");
  AddConfig(folder / "config.worktree", top, files, 0);
  const std::string common = Trimmed(ReadSmallFile(folder / "commondir"));
  if (!common.empty()) return AddGitFolder(folder / common, top, files, depth + 1);
  AddConfig(folder / "config", top, files, 0);
  AddHooks(folder / "hooks", files);
  for (const fs::path& worktree : Entries(folder / "worktrees")) {
    if (ExceedsLimits(files, depth)) return;
    files.insert(files.end(), {worktree / "commondir", worktree / "config.worktree"});
    AddModules(worktree / "modules", top, files, depth);
  }
  AddModules(folder / "modules", top, files, depth);
}

void AddUsersGitFiles(const fs::path& home, const fs::path& top, FileList& files) {
  std::error_code error;
  for (const char* name : {".gitconfig", ".config/git/config"}) {
    if (home.is_absolute() && exists(home / name, error)) AddConfig(home / name, top, files, 0);
  }
}

void AddGitFiles(const fs::path& top, FileList& files) {
  AddUsersGitFiles(HomeOfOwner(top), top, files);
  const std::string text = ReadSmallFile(top / ".git");
  if (!text.starts_with(kPointer)) return AddGitFolder(top / ".git", top, files);
  files.push_back(top / ".git");
  AddGitFolder(top / Trimmed(text.substr(kPointer.size())), top, files);
}

fs::path LinkedGitFolder(const fs::path& top) {
  const std::string text = ReadSmallFile(top / ".git");
  if (!text.starts_with(kPointer)) return {};
  std::error_code error;
  fs::path folder = canonical(top / Trimmed(text.substr(kPointer.size())), error);
  if (error || !IsGitFolder(folder)) return {};
  const auto leads_to = [&](const std::string& link, const fs::path& place) {
    return !link.empty() && canonical(folder / link, error) == place;
  };
  if (folder.parent_path().filename() == "worktrees") {
    const fs::path common = folder.parent_path().parent_path();
    return IsGitFolder(common) && leads_to(Trimmed(ReadSmallFile(folder / "gitdir")), top / ".git")
               ? common
               : fs::path();
  }
  std::istringstream lines(ReadSmallFile(folder / "config"));
  for (std::string line; std::getline(lines, line);) {
    const size_t equals = line.find('=');
    if (equals != std::string::npos && Trimmed(line.substr(0, equals)) == "worktree" &&
        leads_to(ConfigValue(line.substr(equals + 1)), top))
      return folder;
  }
  return {};
}

}  // namespace capfence
