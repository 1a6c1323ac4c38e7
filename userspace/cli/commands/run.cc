// capfence run, exec and learn. Each turns its flags into a plan, and launch/ does the rest.
#include <unistd.h>

#include <climits>
#include <filesystem>
#include <span>
#include <sstream>

#include "base/inside.h"
#include "base/text.h"
#include "cli/commands/root.h"
#include "cli/flags/env.h"
#include "cli/flags/grants.h"
#include "cli/profile.h"
#include "client/call.h"
#include "launch/launch.h"
#include "protocol/audit.h"

namespace capfence::cli {
namespace {

// As env(1) has them.
constexpr int kCannotExecute = 126;
constexpr int kCommandNotFound = 127;

struct RunFlags {
  std::string sandbox;
  GrantsFlags grants;
  std::string user;
  std::vector<uint64_t> keep_fds;
  Words env, env_files;
  bool keep_env = false;
  Words command;
  std::string enforce_at;                   // Only `exec` has this.
  std::string output, profile = "learned";  // Only `learn` has these.
};

Options LaunchOptions(RunFlags& flags) {
  return {
      {"--user", "USER[:GROUP]", &flags.user,
       "Run as this name or number (default: the invoking user)"},
      {"--keep-fd", "N", &flags.keep_fds, "Hand over this descriptor, besides 0, 1 and 2"},
      {"--env", "NAME[=VALUE]", &flags.env, "Pass on this variable, or set it"},
      {"--env-file", "FILE", &flags.env_files,
       "Set the variables of this file, one NAME=VALUE on each line"},
      {"--keep-env", "", &flags.keep_env, "Pass on every variable, keys included"},
  };
}

// Searches PATH as a shell would, and returns an absolute path with no symlinks.
Result<std::string> FindProgram(const std::string& name) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(name.find('/') != std::string::npos || path == nullptr ? "." : path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code error;
    const std::filesystem::path file =
        std::filesystem::canonical(std::filesystem::path(folder) / name, error);
    if (!error && is_regular_file(file, error) && access(file.c_str(), X_OK) == 0)
      return file.string();
  }
  return Fail(Code::kBadRequest, "--enforce-at: there is no program {}", Quote(name));
}

// The part of the plan that the three commands share.
Result<launch::Plan> StartPlan(const RunFlags& flags) {
  if (HostOfGuest())
    return Fail(Code::kBadRequest, "a microVM's guest cannot start tasks on its host");
  launch::Plan plan{.command = flags.command, .keep_environment = flags.keep_env};
  CF_ASSIGN(plan.variables, ReadVariables(flags.env_files, flags.env));
  if (!flags.enforce_at.empty()) {
    CF_ASSIGN(plan.enforce_at, FindProgram(flags.enforce_at));
  }
  for (const uint64_t fd : flags.keep_fds) {
    if (fd > INT_MAX || !launch::IsInherited(static_cast<int>(fd))) {
      return Fail(Code::kBadRequest,
                  "--keep-fd {}: that descriptor is not open (sudo closes all above 2)", fd);
    }
    plan.extra_descriptors.insert(static_cast<int>(fd));
  }
  // Inside a sandbox, SUDO_UID is only left over from the launch of that sandbox.
  if (!IsInSandbox() || !flags.user.empty()) {
    CF_ASSIGN(plan.user, launch::ChooseUser(flags.user));
  }
  return plan;
}

Result<Report> LaunchOrReport(const Context& context, launch::Plan plan) {
  const launch::LaunchFailure failure = launch::Launch(context.client, std::move(plan));
  if (!failure.at_exec) return Failure(failure.error);
  PrintError(failure.error, context.as_json);
  const bool not_found = failure.error.code == Code::kNotFound;
  return Report{.exit_status = not_found ? kCommandNotFound : kCannotExecute, .printed = true};
}

// Prints nothing if there was no denial, or if the daemon can't say.
Result<> PrintLatestDenials(const v1::Client& client, const std::string& sandbox) {
  constexpr size_t kShown = 3;
  const auto reply = Call(client, protocol::kListDenials, {sandbox});
  if (!reply || reply->denials.empty()) return {};
  const std::span denials = reply->denials;
  std::string text = "capfence: the latest denials were:\n";
  for (const protocol::Denial& denial : denials.first(std::min(kShown, denials.size()))) {
    text += fmt::format("  {}\n", Printable(denial.explanation));
    if (denial.flags) text += fmt::format("    Run it again with {}\n", Printable(*denial.flags));
  }
  if (denials.size() > kShown) text += fmt::format("  `capfence why {}` has more.\n", sandbox);
  PrintToStderr(text);
  return {};
}

Result<Report> RunInNewSandbox(const Context& context, const RunFlags& flags) {
  CF_ASSIGN(launch::Plan plan, StartPlan(flags));
  CF_ASSIGN(protocol::CreateRequest request, MakeCreateRequest(flags.sandbox, flags.grants));
  request.ends_with_caller = true;
  plan.sandbox = std::move(request);
  if (isatty(STDERR_FILENO) != 0) {
    plan.after_exit = {std::bind_front(PrintLatestDenials, context.client)};
  }
  return LaunchOrReport(context, std::move(plan));
}

Result<Report> RunInExistingSandbox(const Context& context, const RunFlags& flags) {
  CF_ASSIGN(launch::Plan plan, StartPlan(flags));
  plan.sandbox = launch::ExistingSandbox{flags.sandbox};
  return LaunchOrReport(context, std::move(plan));
}

Result<Report> LearnProfile(const Context& context, const RunFlags& flags) {
  CF_ASSIGN(launch::Plan plan, StartPlan(flags));
  CF_ASSIGN(ProfileWriter writer, StartRecording(context, flags.profile, flags.output));
  CF_ASSIGN(protocol::CreateRequest request, MakeCreateRequest(flags.sandbox, flags.grants));
  request.ends_with_caller = true;
  request.learn = true;
  plan.sandbox = std::move(request);
  // The command's output must not get mixed into the profile.
  plan.stdout_to_stderr = flags.output.empty() || context.as_json;
  // The plan is the writer's only owner, so the command's process never enters the sandbox with the
  // output file open.
  auto write = [&context,
                write_profile = std::move(writer)](const std::string& sandbox) -> Result<> {
    CF_TRY(write_profile(sandbox));
    return PrintLatestDenials(context.client, sandbox);
  };
  plan.after_exit = {.run = std::move(write), .needs_stdout = true};
  return LaunchOrReport(context, std::move(plan));
}

}  // namespace

Command RunCommand() {
  const auto flags = std::make_shared<RunFlags>();
  const Options own = {{"--name", "NAME", &flags->sandbox, "Name the sandbox"}};
  return {.name = "run",
          .summary = "Run a command in a sandbox that ends with it",
          .example = "--rw . --scratch --connect 127.0.0.1:8080 -- bash",
          .run = Bind(RunInNewSandbox, flags),
          .options = own + GrantsOptions(flags->grants) + LaunchOptions(*flags),
          .command_line = &flags->command};
}

Command ExecCommand() {
  const auto flags = std::make_shared<RunFlags>();
  const Options own = {{"--enforce-at", "PROGRAM", &flags->enforce_at,
                        "Enforce nothing until a jailer executes this"}};
  return {.name = "exec",
          .summary = "Run a command in an existing sandbox",
          .example = "agent --user nobody -- python3 agent.py",
          .run = Bind(RunInExistingSandbox, flags),
          .operands = {{"NAME", &flags->sandbox}},
          .options = LaunchOptions(*flags) + own,
          .command_line = &flags->command};
}

Command LearnCommand() {
  const auto flags = std::make_shared<RunFlags>();
  const Options own = {
      {"--name", "NAME", &flags->sandbox, "Name the sandbox"},
      {"--output", "FILE", &flags->output, "Write the profile here, not to standard output"},
      {"--as", "NAME", &flags->profile, "Name the profile (default: learned)"},
  };
  return {.name = "learn",
          .summary = "Run a trusted command, and print the profile that it needs",
          .example = "--output build.toml -- make",
          .run = Bind(LearnProfile, flags),
          .options = own + GrantsOptions(flags->grants) + LaunchOptions(*flags),
          .command_line = &flags->command};
}

}  // namespace capfence::cli
