// The options that say how a command is started. docs/reference/cli.md calls them LAUNCH.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "launch/launch.h"

namespace capfence::cli {

struct LaunchFlags {
  std::string user;
  std::vector<uint64_t> keep_fds;
  Words env, env_files;
  Words exact_paths;  // As in GrantsFlags.
  bool keep_env = false;
  Words command;
  // These are only for a sandbox that ends with the command.
  Words publish, env_secrets;
  std::string agent;
};

Options LaunchOptions(LaunchFlags& flags);
Options RunOnlyOptions(LaunchFlags& flags);

// All of a plan but its sandbox.
Result<launch::Plan> StartPlan(const LaunchFlags& flags);

// Adds to the plan and the request what the options of RunOnlyOptions need. For --env-secret it
// stores secrets, which end with this process.
Result<> AddGrantsOfLaunch(const v1::Client& client, const LaunchFlags& flags, launch::Plan& plan,
                           protocol::CreateRequest& request);

Result<launch::PublishedPort> ParsePublishedPort(std::string_view text);

}  // namespace capfence::cli
