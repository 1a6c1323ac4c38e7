// The files of a git repository that decide which programs git runs.
#pragma once

#include <filesystem>
#include <vector>

namespace capfence {

// Each of the functions below stops once `files` has this many.
inline constexpr size_t kMostProtectedPaths = 1500;

// Whether `folder` is a repository's own, as .git is or a bare one.
bool IsGitFolder(const std::filesystem::path& folder);

// Of the repository whose .git, a folder or a file, is in `top`, and of its submodules and other
// worktrees. They need not exist.
void AddGitFiles(const std::filesystem::path& top, std::vector<std::filesystem::path>& files);
// The same, given the repository's own folder.
void AddGitFolder(const std::filesystem::path& folder, const std::filesystem::path& top,
                  std::vector<std::filesystem::path>& files, int depth = 0);
// A user's own configuration, and what that adds for the repository in `top`.
void AddUsersGitFiles(const std::filesystem::path& home, const std::filesystem::path& top,
                      std::vector<std::filesystem::path>& files);

// The repository's own folder, if `top` is a linked worktree or a submodule, whose .git is a file
// that points there. Empty unless that folder points back, since a sandbox or an archive could have
// made the file.
std::filesystem::path LinkedGitFolder(const std::filesystem::path& top);

}  // namespace capfence
