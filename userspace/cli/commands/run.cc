// capfence run, exec and learn. Each turns its flags into a plan, and launch/ does the rest.
#include <unistd.h>

#include <span>

#include <algorithm>
#include "base/inside.h"
#include "base/text.h"
#include "cli/commands/root.h"
#include "cli/flags/grants.h"
#include "cli/flags/launch.h"
#include "cli/flags/paths.h"
#include "cli/profiles/apply.h"
#include "cli/profiles/learn.h"
#include "cli/profiles/project.h"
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
  LaunchFlags launch;
  bool no_project = false;
  std::string enforce_at;                   // Only `exec` has this.
  std::string output, profile = "learned";  // Only `learn` has these.
};

// Those of `run` and `learn`, which are also what a profile can set.
Options NewSandboxOptions(RunFlags& flags) {
  const Options own = {{"--name", "NAME", &flags.sandbox, "Name the sandbox"},
                       {"--no-project", "", &flags.no_project, "Use no capfence.toml"}};
  return own + GrantsOptions(flags.grants) + LaunchOptions(flags.launch) +
         RunOnlyOptions(flags.launch);
}

Result<launch::Plan> PlanNewSandbox(const Context& context, RunFlags flags) {
  CF_ASSIGN(Project project, flags.no_project || IsInSandbox() ? Project() : TrustedProject());
  flags.grants.project = project.workdir;
  flags.grants.exact_paths = flags.launch.exact_paths = project.exact_paths;
  CF_TRY(ApplyProfiles(context.client, NewSandboxOptions(flags), std::move(project.settings)));
  CF_ASSIGN(launch::Plan plan, StartPlan(flags.launch));
  CF_ASSIGN(protocol::CreateRequest request,
            MakeCreateRequest(flags.sandbox, flags.grants, plan.user));
  CF_TRY(AddGrantsOfLaunch(context.client, flags.launch, plan, request));
  request.ends_with_caller = true;
  plan.sandbox = std::move(request);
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
  CF_ASSIGN(launch::Plan plan, PlanNewSandbox(context, flags));
  if (isatty(STDERR_FILENO) != 0) {
    plan.after_exit = {std::bind_front(PrintLatestDenials, context.client)};
  }
  return LaunchOrReport(context, std::move(plan));
}

Result<Report> RunInExistingSandbox(const Context& context, const RunFlags& flags) {
  CF_ASSIGN(launch::Plan plan, StartPlan(flags.launch));
  if (!flags.enforce_at.empty()) plan.enforce_at = FindProgram(flags.enforce_at);
  if (plan.enforce_at == "")
    return Fail(Code::kBadRequest, "--enforce-at: there is no program {}", Quote(flags.enforce_at));
  plan.sandbox = launch::ExistingSandbox{flags.sandbox};
  return LaunchOrReport(context, std::move(plan));
}

Result<Report> LearnProfile(const Context& context, const RunFlags& flags) {
  CF_ASSIGN(launch::Plan plan, PlanNewSandbox(context, flags));
  // Otherwise an empty profile would be written.
  if (std::ranges::count(plan.variables, "PATH", &launch::Variables::value_type::first) == 0 &&
      FindProgram(plan.command.front()).empty()) {
    PrintError(
        {Code::kNotFound, fmt::format("there is no program {}", Quote(plan.command.front()))},
        context.as_json);
    return Report{.exit_status = kCommandNotFound, .printed = true};
  }
  RunFlags typed = flags;
  CF_ASSIGN(ProfileWriter writer,
            StartRecording(context, {flags.profile, flags.output,
                                     SettingsOf(NewSandboxOptions(typed)), plan.user}));
  std::get<protocol::CreateRequest>(plan.sandbox).learn = true;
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

  return {.name = "run",
          .summary = "Run a command in a sandbox that ends with it",
          .example = "--rw . --scratch --connect 127.0.0.1:8080 -- bash",
          .run = Bind(RunInNewSandbox, flags),
          .options = NewSandboxOptions(*flags),
          .command_line = &flags->launch.command};
}

Command ExecCommand() {
  const auto flags = std::make_shared<RunFlags>();
  const Options own = {{"--enforce-at", "PROGRAM", &flags->enforce_at,
                        "Enforce nothing until a jailer executes this"}};
  return {.name = "exec",
          .summary = "Run a command in an existing sandbox",
          .example = "agent -- python3 agent.py",
          .run = Bind(RunInExistingSandbox, flags),
          .operands = {{"NAME", &flags->sandbox}},
          .options = LaunchOptions(flags->launch) + own,
          .command_line = &flags->launch.command};
}

Command LearnCommand() {
  const auto flags = std::make_shared<RunFlags>();
  const Options own = {
      {"--output", "FILE", &flags->output, "Write the profile here, which may be capfence.toml"},
      {"--as", "NAME", &flags->profile, "Name the profile (default: learned)"},
  };
  return {.name = "learn",
          .summary = "Run a trusted command, and print the profile that it needs",
          .example = "--scratch --output capfence.toml -- make",
          .run = Bind(LearnProfile, flags),
          .options = own + NewSandboxOptions(*flags),
          .command_line = &flags->launch.command};
}

}  // namespace capfence::cli
