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
Command KeyCommand();
Command PolicyCommand();
Command SandboxCommand();
Command SecretCommand();
Command WhyCommand();

// guest.cc
Command FileCommand();
Command ProxyCommand();

// run.cc
Command RunCommand();
Command ExecCommand();
Command LearnCommand();

// status.cc
Command StatusCommand();
Command MetricsCommand();
Command DoctorCommand();

inline Command RootCommand() {
  return {
      .name = "capfence",
      .summary = "Runs commands in sandboxes whose capabilities the kernel enforces",
      .example = "run --rw . --scratch -- bash",
      .subcommands = {RunCommand(), ExecCommand(), SandboxCommand(), CapCommand(), SecretCommand(),
                      PolicyCommand(), KeyCommand(), FleetCommand(), CheckCommand(), AuditCommand(),
                      WhyCommand(), LearnCommand(), FileCommand(), ProxyCommand(), MetricsCommand(),
                      StatusCommand(), DoctorCommand()}};
}

}  // namespace capfence::cli
