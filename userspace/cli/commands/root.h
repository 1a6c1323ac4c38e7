// The tree of commands. Each file in this folder has the flags, help and handlers of one noun.
#pragma once

#include "cli/command.h"

namespace capfence::cli {

// The exit status of `run`, `exec` and `learn` when capfence itself fails, as env(1) has it.
inline constexpr int kLaunchFailed = 125;

Command AuditCommand();
Command CapCommand();
Command CheckCommand();
Command FleetCommand();
Command GrantCommand();
Command KeyCommand();
Command PolicyCommand();
Command SandboxCommand();
Command SecretCommand();

// why.cc
Command WhyCommand();
Command McpCommand();
Command HookCommand();

// guest.cc
Command FileCommand();
Command ProxyCommand();

// profile.cc
Command ProfileCommand();
Command TrustCommand();

// request.cc
Command AskCommand();
Command RequestCommand();

// run.cc
Command RunCommand();
Command ExecCommand();
Command LearnCommand();

// status.cc
Command StatusCommand();
Command MetricsCommand();
Command DoctorCommand();

inline Command ForRoot(Command command) {
  command.needs_root = true;
  for (Command& subcommand : command.subcommands) subcommand.needs_root = true;
  return command;
}

inline Command RootCommand() {
  return {.name = "capfence",
          .summary = "Runs commands in sandboxes whose capabilities the kernel enforces",
          .example = "run --profile claude-code -- claude",
          .subcommands = {RunCommand(),
                          ExecCommand(),
                          WhyCommand(),
                          AskCommand(),
                          RequestCommand(),
                          GrantCommand(),
                          ProfileCommand(),
                          TrustCommand(),
                          LearnCommand(),
                          SandboxCommand(),
                          CapCommand(),
                          SecretCommand(),
                          AuditCommand(),
                          McpCommand(),
                          HookCommand(),
                          FileCommand(),
                          ProxyCommand(),
                          StatusCommand(),
                          ForRoot(PolicyCommand()),
                          ForRoot(KeyCommand()),
                          ForRoot(FleetCommand()),
                          ForRoot(CheckCommand()),
                          ForRoot(MetricsCommand()),
                          ForRoot(DoctorCommand())}};
}

}  // namespace capfence::cli
