// The paths that a request needs beyond those that were typed. Only the command can find them: the
// daemon knows neither our folder nor our PATH, and reads no files for a user.
#pragma once

#include <optional>
#include <string>

#include "cli/command.h"
#include "launch/user.h"
#include "protocol/sandboxes.h"

namespace capfence::cli {

// Where capfence keeps a user's homes and what they trust. It is protected in any tree of --rw.
std::string DataFolderOf(const std::optional<launch::User>& user);

// An absolute path with no symlinks, found as a shell would find it. Empty if there is none.
// Folders of PATH that are within `skipped` don't count.
std::string FindProgram(const std::string& name, const Words& skipped = {});

// Grants `project`, or the current folder if that is empty.
Result<> AddWorkdir(const std::string& project, const Words& read_only, protocol::Grants& request);
Result<> AddTools(const Words& programs, protocol::Grants& request);
// For a git worktree or submodule: the repository's own folder, which is elsewhere.
void AddLinkedRepositories(protocol::Grants& request);
// For --rw on one file: the names beside it under which programs save it.
void AddSiblings(protocol::Grants& request);
Result<> AddHome(const std::string& name, const std::optional<launch::User>& user,
                 protocol::CreateRequest& request);

// Empty for the operator and for an agent, for whom the daemon does what is needed.
Result<protocol::TreeSearch> SearchTreesAsUser(const Words& writable);

}  // namespace capfence::cli
