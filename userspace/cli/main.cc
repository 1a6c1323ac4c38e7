// capfence: the command line of capfenced. docs/reference/cli.md is its manual.
#include <unistd.h>

#include "cli/commands/root.h"
#include "cli/output/progress.h"
#include "cli/parser.h"
#include "launch/inheritance.h"

namespace capfence::cli {
namespace {

Result<Report> Perform(const Invocation& invocation, bool as_json) {
  const Command& command = *invocation.command;
  if (invocation.action == Invocation::Action::kPrintVersion) {
    return Report{{{"version", CAPFENCE_VERSION}}, "capfence " CAPFENCE_VERSION "\n"};
  }
  if (invocation.action == Invocation::Action::kPrintHelp) {
    const std::string help = HelpText(command, invocation.path);
    return Report{{{"help", help}}, help};
  }
  const v1::Client client(v1::Options().OnWait(ShowProgress(STDERR_FILENO, command.activity)));
  return command.run({client, as_json});
}

// Returns the exit status.
Result<int> Run(const Command& root, const Words& words) try {
  CF_ASSIGN(const Invocation invocation, ParseCommandLine(root, words));
  CF_ASSIGN(const Report report, Perform(invocation, WantsJson(words)));
  if (!report.printed) CF_TRY(Print(WantsJson(words) ? JsonLine(report.object) : report.text));
  return report.exit_status;
} catch (const std::exception& exception) {
  return Fail(Code::kSystem, "{}", exception.what());
}

int Main(const Words& words) {
  launch::ReserveStandardDescriptors();
  const Command root = RootCommand();
  const Result<int> status = Run(root, words);
  if (status) return *status;
  PrintError(status.error(), WantsJson(words));
  return IsLaunch(root, words) ? kLaunchFailed : TraitsOf(status.error().code).exit_status;
}

}  // namespace
}  // namespace capfence::cli

int main(int argc, char** argv) {
  return capfence::cli::Main({argv + std::min(argc, 1), argv + argc});
}
