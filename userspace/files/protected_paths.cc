#include "files/protected_paths.h"

#include <capfence/special.h>
#include <dirent.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include <array>
#include <deque>
#include <memory>
#include <set>
#include <span>

#include "base/text.h"
#include "files/git_files.h"

namespace capfence {
namespace {

namespace fs = std::filesystem;

constexpr std::array kStartUpFiles = {".bashrc",
                                      ".bash_profile",
                                      ".bash_login",
                                      ".bash_logout",
                                      ".bash_aliases",
                                      ".profile",
                                      ".zshenv",
                                      ".zprofile",
                                      ".zshrc",
                                      ".zlogin",
                                      ".zlogout",
                                      ".kshrc",
                                      ".cshrc",
                                      ".tcshrc",
                                      ".gitconfig",
                                      ".config/git",
                                      ".config/fish",
                                      ".config/autostart",
                                      ".config/systemd",
                                      ".config/environment.d",
                                      ".ssh/config",
                                      ".ssh/rc",
                                      ".ssh/authorized_keys",
                                      ".claude.json",
                                      ".local/share/capfence"};

constexpr std::array kProjectSettings = {"capfence.toml",
                                         ".envrc",
                                         ".vscode/settings.json",
                                         ".vscode/tasks.json",
                                         ".vscode/launch.json",
                                         ".vscode/mcp.json",
                                         ".idea",
                                         ".zed",
                                         ".exrc",
                                         ".nvim.lua",
                                         ".dir-locals.el",
                                         ".mcp.json",
                                         ".claude/settings.json",
                                         ".claude/settings.local.json",
                                         ".claude/hooks",
                                         ".claude/agents",
                                         ".claude/commands",
                                         ".claude/skills",
                                         ".codex/config.toml",
                                         ".codex/hooks.json",
                                         ".gemini/settings.json",
                                         ".cursor/mcp.json",
                                         ".cursor/hooks.json"};

// Beyond this, or kMostProtectedPaths, a tree is not searched to its end, and goes by names.
constexpr size_t kMostFolders = 50'000;

// Nothing that a grant lets a sandbox write is on these.
bool IsWorthSearching(const std::string& folder) {
  struct statfs mount{};
  if (statfs(folder.c_str(), &mount) != 0) return false;
  const auto magic = static_cast<uint32_t>(mount.f_type);
  return (mount.f_flags & ST_RDONLY) == 0 && magic != PROC_SUPER_MAGIC &&
         cf_is_closed(magic) == 0 && cf_holds_settings(magic) == 0;
}

class Search {
 public:
  // Returns whether it has seen all of the tree.
  bool Walk(const fs::path& tree) {
    AddAbove(tree);
    for (const char* name : kStartUpFiles) files_.push_back(tree / name);
    for (const char* name : kProjectSettings) files_.push_back(tree / name);
    waiting_ = {{tree, 0}};
    for (; !waiting_.empty() && folders_ < kMostFolders && files_.size() < kMostProtectedPaths;
         waiting_.pop_front()) {
      Visit(waiting_.front().first, waiting_.front().second);
    }
    return waiting_.empty() && files_.size() < kMostProtectedPaths;
  }

  // The tree may be a part of a repository, a project or a home, such as .git or .vscode.
  void AddAbove(const fs::path& tree) {
    std::error_code error;
    for (fs::path above = tree; above.has_relative_path();) {
      above = above.parent_path();
      if (exists(above / ".git", error)) AddGitFiles(above, files_);
    }
    // Some names have three parts.
    for (const fs::path& above : {tree.parent_path(), tree.parent_path().parent_path()}) {
      for (const char* name : kStartUpFiles) files_.push_back(above / name);
    }
    for (const char* name : kProjectSettings) files_.push_back(tree.parent_path() / name);
  }

  const std::vector<fs::path>& files() const { return files_; }

 private:
  void Visit(const fs::path& folder, dev_t above) {
    ++folders_;
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(folder.c_str()), closedir);
    struct stat status{};
    if (!stream || fstat(dirfd(stream.get()), &status) != 0 ||
        (status.st_dev != above && !IsWorthSearching(folder))) {
      return;
    }
    std::set<std::string> hidden;
    std::vector<fs::path> beneath;
    bool has_head = false;
    std::error_code error;
    while (const dirent* entry = readdir(stream.get())) {
      const std::string_view name = entry->d_name;
      if (name == "." || name == "..") continue;
      if (name.starts_with('.') || name == "capfence.toml") hidden.emplace(name);
      has_head = has_head || name == "HEAD";
      if (name != ".git" &&
          (entry->d_type == DT_DIR ||
           (entry->d_type == DT_UNKNOWN && is_directory(symlink_status(folder / name, error))))) {
        beneath.push_back(folder / name);
      }
    }
    if (has_head && IsGitFolder(folder)) return AddGitFolder(folder, folder, files_);
    AddKnown(folder, hidden);
    std::erase(beneath, "/usr");  // Large, and only packages write there.
    for (fs::path& next : beneath) waiting_.emplace_back(std::move(next), status.st_dev);
  }

  // The top of a repository is a project. Elsewhere only what is there already counts, so that a
  // sandbox can still unpack or clone one.
  void AddKnown(const fs::path& folder, const std::set<std::string>& hidden) {
    if (hidden.empty()) return;
    const bool is_repository = hidden.contains(".git");
    if (is_repository) AddGitFiles(folder, files_);
    AddUsersGitFiles(folder, folder, files_);
    const auto add = [&](std::string_view name, bool anyway) {
      std::error_code error;
      if (anyway || (hidden.contains(std::string(name.substr(0, name.find('/')))) &&
                     exists(symlink_status(folder / name, error)))) {
        files_.push_back(folder / name);
      }
    };
    for (const char* name : kStartUpFiles) add(name, false);
    for (const char* name : kProjectSettings) add(name, is_repository);
  }

  std::deque<std::pair<fs::path, dev_t>> waiting_;
  std::vector<fs::path> files_;
  size_t folders_ = 0;
};

// `with_links` adds one more for each link on the way to the file.
Result<> AddException(const fs::path& file, bool with_links, std::vector<Scope>& exceptions) {
  // Only the file system knows where a ".." leads.
  const bool climbs = std::ranges::count(file, "..") > 0;
  CF_ASSIGN(const std::string path,
            climbs ? FollowLink(file) : Result<std::string>(file.lexically_normal()));
  CF_ASSIGN(const PathScope scope, MakePathScope(path));
  if (!AddResolved(scope, with_links ? Use::kExclude : Use::kAllow, FollowLink, exceptions))
    exceptions.emplace_back(scope);
  return {};
}

}  // namespace

std::vector<Scope> ProtectedNames() {
  std::set<std::string> names = {".git", ".husky"};
  for (const auto& table : {std::span<const char* const>(kStartUpFiles),
                            std::span<const char* const>(kProjectSettings)}) {
    for (const fs::path entry : table) names.insert(*entry.begin());
  }
  for (const char* crowded : {".config", ".local"}) names.erase(crowded);
  std::vector<Scope> scopes;
  scopes.reserve(names.size());
  for (const std::string& name : names) scopes.emplace_back(NameScope{name});
  return scopes;
}

bool RunsOutside(std::string_view path) {
  const std::string ended = std::string(path) + "/";
  const auto has = [&](const char* name) {
    return ended.find(fmt::format("/{}/", name)) != std::string::npos;
  };
  return has(".git/hooks") || has(".git/config") || std::ranges::any_of(kStartUpFiles, has) ||
         std::ranges::any_of(kProjectSettings, has);
}

Result<ProtectedPaths> FindProtectedPaths(const std::vector<Scope>& trees) {
  Search search;
  ProtectedPaths found;
  std::vector<Scope> folders;
  for (const Scope& tree : trees) {
    CF_ASSIGN(const fs::path path, ResolvePath(std::get<PathScope>(tree).path));
    std::error_code error;
    if (!is_directory(path.parent_path(), error)) {
      return Fail(Code::kBadScope, "nothing could be written at {}, since there is no folder {}",
                  Quote(path.native()), Quote(path.parent_path().native()));
    }
    if (!is_directory(path, error)) {
      search.AddAbove(path);
      continue;
    }
    folders.emplace_back(PathScope{path, std::get<PathScope>(tree).prefix});
    if (!search.Walk(path)) found.unsearched.push_back(folders.back());
  }
  // A path that is too long to be a scope, or that leads nowhere, is of no use to git either.
  std::set<fs::path> seen;
  for (const fs::path& file : search.files()) {
    if (!seen.insert(file).second) continue;
    const bool has_room = found.paths.size() < kMostProtectedPaths;
    if (!has_room) found.unsearched = folders;
    std::ignore = AddException(file, has_room, found.paths);
  }
  return found;
}

}  // namespace capfence
