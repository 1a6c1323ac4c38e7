#include "cli/commands/root.h"

namespace capfence::cli {

Command RootCommand() {
  return {.name = "capfence",
          .summary = "Runs commands in sandboxes whose capabilities the kernel enforces",
          .example = "run --rw . --scratch -- bash",
          .subcommands = {RunCommand(), ExecCommand(), SandboxCommand(), CapCommand(),
                          PolicyCommand(), KeyCommand(), FleetCommand(), CheckCommand(),
                          AuditCommand(), WhyCommand(), LearnCommand(), FileCommand(),
                          ProxyCommand(), MetricsCommand(), StatusCommand(), DoctorCommand()}};
}

}  // namespace capfence::cli
