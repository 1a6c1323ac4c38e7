#include "cli/flags/paths.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "base/files.h"
#include "base/inside.h"
#include "base/paths.h"
#include "base/text.h"
#include "client/call.h"
#include "files/credentials.h"
#include "files/git_files.h"
#include "files/protected_paths.h"
#include "launch/container_paths.h"
#include "launch/inheritance.h"
#include "policy/policy.h"

namespace capfence::cli {
namespace {

namespace fs = std::filesystem;

// Where a scope's text leads. A prefix counts as its own file.
std::string PlaceOf(const std::string& text) {
  const Result<Scope> scope = ParseScope(Class::kFsRead, text, Use::kAllow);
  if (!scope) return text;
  const std::string& path = std::get<PathScope>(*scope).path;
  return ResolvePath(path).value_or(path);
}

bool IsWithinAny(const std::string& path, const Words& trees) {
  return std::ranges::any_of(
      trees, [&](const std::string& tree) { return IsWithin(path, PlaceOf(tree)); });
}

std::vector<fs::path> FoldersOfPath() {
  std::istringstream text(launch::Variable("PATH"));
  std::vector<fs::path> folders;
  for (std::string folder; std::getline(text, folder, ':');) {
    std::error_code error;
    if (fs::path real = fs::canonical(folder.empty() ? "." : folder, error); !error)
      folders.push_back(std::move(real));
  }
  return folders;
}

bool IsWholeHome(const std::string& folder) {
  const std::string home =
      launch::HomeOf(IsInSandbox() ? std::nullopt : launch::ChooseUser("").value_or(std::nullopt));
  return folder == "/" || (!home.empty() && IsWithin(ResolvePath(home).value_or(home), folder));
}

// What a program needs of its own: an npm tree, a folder with bin and lib, or only itself.
fs::path InstallationOf(const fs::path& program) {
  fs::path above;
  for (const fs::path& name : program) {
    above /= name;
    if (name == "node_modules") return above;
  }
  fs::path prefix = program.parent_path().parent_path();
  std::error_code error;
  const bool is_own = program.parent_path().filename() == "bin" &&
                      is_directory(prefix / "lib", error) && !IsWholeHome(prefix) &&
                      !HoldsCredentials(prefix.native());
  return is_own ? prefix : program;
}

// Whether a repository begins between `tree` and `folder`, which is beneath it.
bool HasRepositoryBetween(const std::string& tree, fs::path folder) {
  std::error_code error;
  for (; folder != tree; folder = folder.parent_path()) {
    if (exists(folder / ".git", error)) return true;
  }
  return false;
}

// For a path that nobody has typed. A link that turns up there must not be followed.
std::string ExactText(const std::string& path, protocol::Grants& request) {
  request.exact_paths.push_back(Escape(path));
  return PathScopeText(launch::HostPathOf(path).value_or(path));
}

void AddReadAndWrite(const std::string& scope, Words& grants) {
  grants.insert(grants.end(), {"fs:read=" + scope, "fs:write=" + scope});
}

}  // namespace

std::string DataFolderOf(const std::optional<launch::User>& user) {
  return launch::HomeOf(user) + "/.local/share/capfence";
}

std::string FindProgram(const std::string& name, const Words& skipped) {
  for (const fs::path& folder :
       name.find('/') != std::string::npos ? std::vector<fs::path>{"."} : FoldersOfPath()) {
    std::error_code error;
    const fs::path file = canonical(folder / name, error);
    if (!error && is_regular_file(file, error) && access(file.c_str(), X_OK) == 0 &&
        !IsWithinAny(folder, skipped))
      return file;
  }
  return "";
}

Result<> AddWorkdir(const std::string& project, const Words& read_only, protocol::Grants& request) {
  std::error_code error;
  const std::string here = project.empty() ? fs::current_path(error).native() : project;
  if (error) return MakeSystemFailure(error.value(), "find the current folder");
  const auto is_part_of = [&](const std::string& text) {
    const std::string tree = PlaceOf(text);
    return IsWithin(here, tree) && !HasRepositoryBetween(tree, here);
  };
  if (std::ranges::any_of(read_only, is_part_of) || IsWithinAny(here, request.read_write))
    return {};
  if (IsWholeHome(here) || HoldsCredentials(here)) {
    return Fail(Code::kBadScope,
                "{} is no project, and may hold your keys: change to a project's folder, or give "
                "--rw . if you mean it",
                Quote(here));
  }
  request.read_write.push_back(ExactText(here, request));
  if (!fs::exists(here + "/.git", error) && HasRepositoryBetween("/", here))
    PrintToStderr(
        "capfence: only this folder is granted. For git to work, start from the top of the "
        "repository.\n");
  return {};
}

// A sandbox may have left a link in a folder of PATH that it can write.
Result<> AddTools(const Words& programs, protocol::Grants& request) {
  for (const std::string& name : programs) {
    if (FindProgram(name).empty())
      return Fail(Code::kBadRequest, "--tool: there is no program {} in PATH", Quote(name));
    const bool is_exact = std::ranges::count(request.exact_paths, Escape(name)) > 0;
    const std::string program = is_exact ? name : FindProgram(name, request.read_write);
    if (program.empty() || IsWithin(program, "/usr") || IsWithinAny(program, request.read_write))
      continue;
    request.read_only.push_back(ExactText(InstallationOf(program), request));
  }
  return {};
}

void AddLinkedRepositories(protocol::Grants& request) {
  for (Words* trees : {&request.read_write, &request.read_only}) {
    for (const std::string& tree : Words(*trees)) {
      const std::string folder = LinkedGitFolder(PlaceOf(tree));
      if (folder.empty() || IsWithinAny(folder, request.read_write) ||
          IsWithinAny(folder, request.read_only))
        continue;
      // A sub-agent gets it if its parent has it, with the parent's exceptions.
      if (IsInSandbox()) request.optional_grants.push_back("fs:read=" + PathScopeText(folder));
      if (IsInSandbox() && trees == &request.read_write)
        request.optional_grants.push_back("fs:write=" + PathScopeText(folder));
      if (!IsInSandbox()) trees->push_back(ExactText(folder, request));
    }
  }
}

// A name is left out if a file has it already, so that none is shown that was not granted.
void AddSiblings(protocol::Grants& request) {
  for (const std::string& text : request.read_write) {
    const fs::path file = PlaceOf(text);
    const fs::path folder = file.parent_path();
    std::error_code error;
    if (IsInSandbox() || text.ends_with('*') || !is_regular_file(file, error) ||
        IsWithinAny(folder, request.read_write))
      continue;
    const std::string name = file.filename();
    const std::string lock = file.native() + ".lock";
    // A lock that another program holds just now is an empty file or folder.
    if (std::error_code ignored; !exists(fs::symlink_status(lock, ignored)) ||
                                 (!fs::is_symlink(lock, ignored) && fs::is_empty(lock, ignored)))
      AddReadAndWrite(ExactText(lock, request), request.optional_grants);
    Words starts = {name + ".tmp", name + "~", "." + name + ".sw"};
    // That of `sed -i`. In a folder of PATH it would let the sandbox replace sed.
    if (std::ranges::count(FoldersOfPath(), folder) == 0) starts.emplace_back("sed");
    for (fs::directory_iterator at(folder, error), end; at != end; at.increment(error)) {
      std::erase_if(starts, [&](const std::string& start) {
        return at->path().filename().native().starts_with(start);
      });
    }
    for (const std::string& start : error ? Words() : starts)
      AddReadAndWrite(PathScopeText((folder / start).native()) + "*", request.optional_grants);
  }
}

Result<> AddHome(const std::string& name, const std::optional<launch::User>& user,
                 protocol::CreateRequest& request) {
  CF_TRY(CheckName("home", name));
  const std::string homes = DataFolderOf(user) + "/homes";
  std::string home;
  const auto make = [&]() -> Result<> {
    CF_TRY(MakeDirectories(homes, 0700));
    CF_ASSIGN(home, ResolvePath(homes));
    home += "/" + name;
    CF_TRY(MakeDirectories(home, 0700));
    // The sandbox that had it last could have left a link in its place.
    return OpenFolderExactly(home).map([](const Fd&) {});
  };
  CF_TRY(launch::ActAs(user, make));
  AddReadAndWrite(ExactText(home, request), request.grants);
  request.optional_grants.push_back("fs:exec=" + PathScopeText(home));
  request.home = Escape(home);
  request.scratch = true;
  return {};
}

Result<protocol::TreeSearch> SearchTreesAsUser(const Words& writable) {
  if (writable.empty() || !IsUser()) return protocol::TreeSearch();
  std::vector<Scope> trees;
  for (const std::string& text : writable) {
    CF_ASSIGN(trees.emplace_back(), ParseScope(Class::kFsWrite, text, Use::kAllow));
  }
  CF_ASSIGN(const ProtectedPaths found, FindProtectedPaths(trees));
  return protocol::TreeSearch{true, FormatScopes(found.paths), FormatScopes(found.unsearched)};
}

}  // namespace capfence::cli
