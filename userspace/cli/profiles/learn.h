// For `learn`: turns what the audit log says a command has used into a few grants that also cover
// its next run. docs/guides/learning-a-profile.md gives the rules.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cli/command.h"
#include "launch/user.h"
#include "policy/profile.h"
#include "policy/scope.h"

namespace capfence::cli {

// Whether a file is older than the command, was made while it ran, or no longer exists.
enum class Age : uint8_t { kOlder, kNew, kGone };

struct HostFacts {
  std::function<Age(const std::string& path)> age_of;
  std::pair<uint16_t, uint16_t> ephemeral_ports;
};

using Uses = std::set<std::pair<Class, Scope>>;

std::vector<Grant> Generalise(const Uses& uses, const HostFacts& host);

// A [profiles.NAME] table for a policy file.
std::string ProfileText(std::string_view name, const std::vector<Grant>& grants);

// Call it after the command has ended, while its sandbox still exists. It owns the open output
// file.
using ProfileWriter = std::function<Result<>(const std::string& sandbox)>;

struct Output {
  std::string profile;    // Its name.
  std::string path;       // Empty for standard output. A capfence.toml gets a project's form,
  ProfileSettings typed;  // which has these too,
  std::optional<launch::User> user;  // and belongs to this user.
};

// Call it before the launch. It opens the file at once, so that a bad path fails before the command
// runs.
Result<ProfileWriter> StartRecording(const Context& context, Output output);

}  // namespace capfence::cli
