// capfence: the command line of capfenced. docs/cli.md is its manual.
#include <unistd.h>

#include "cli/commands.h"
#include "cli/output/progress.h"
#include "cli/output/report.h"
#include "cli/parser.h"
#include "launch/launch.h"

namespace capfence::cli {
namespace {

Report Plain(std::string_view key, std::string_view value, std::string text) {
  Report report{.text = std::move(text)};
  report.object[key] = value;
  return report;
}

Result<Report> Perform(const Client& client, const Arguments& arguments) {
  switch (arguments.command) {
    case Command::kHelp:
      return Plain("help", arguments.help, arguments.help);
    case Command::kVersion:
      return Plain("version", CAPFENCE_VERSION, "capfence " CAPFENCE_VERSION "\n");
    case Command::kStatus:
      return Status(client);
    case Command::kDoctor:
      return Doctor(arguments);
    case Command::kPolicyCheck:
      return CheckPolicy(arguments);
    case Command::kPolicyDiff:
      return DiffPolicy(client, arguments);
    case Command::kPolicyPublish:
    case Command::kPolicyApply:
      return PublishPolicy(client, arguments);
    case Command::kPolicyList:
      return ListEpochs(client);
    case Command::kPolicyShow:
      return ShowEpoch(client, arguments);
    case Command::kSandboxCreate:
      return CreateSandbox(client, arguments);
    case Command::kSandboxList:
      return ListSandboxes(client, arguments);
    case Command::kSandboxShow:
      return ShowSandbox(client, arguments);
    case Command::kSandboxDestroy:
      return ActOnSandboxes(client, arguments, "destroy", "Destroyed");
    case Command::kSandboxSuspend:
      return ActOnSandboxes(client, arguments, "suspend", "Suspended");
    case Command::kSandboxResume:
      return ActOnSandboxes(client, arguments, "resume", "Resumed");
    case Command::kSandboxRebind:
      return ActOnSandboxes(client, arguments, "rebind", "Moved");
    case Command::kSandboxVsock:
      return BindVsock(client, arguments);
    case Command::kFileWrite:
      return WriteHostFile(arguments);
    case Command::kProxy:
      return OfferProxy(arguments);
    case Command::kCapMint:
      return Mint(client, arguments);
    case Command::kCapDelegate:
      return Delegate(client, arguments);
    case Command::kCapRemint:
      return Remint(client, arguments);
    case Command::kCapRevoke:
      return Revoke(client, arguments);
    case Command::kCapList:
      return ListCapabilities(client, arguments);
    case Command::kCapShow:
      return ShowCapability(client, arguments);
    case Command::kCapTree:
      return DrawCapabilities(client, arguments.dot);
    case Command::kCapVerify:
      return Verify(client, arguments);
    case Command::kKeyList:
      return ListKeys(client);
    case Command::kKeyRotate:
    case Command::kKeyRetire:
      return ChangeKeys(client, arguments);
    case Command::kFleetStatus:
      return FleetStatus(client);
    case Command::kFleetRemove:
      return RemoveHost(client, arguments);
    case Command::kCheck:
      return Check(client, arguments);
    case Command::kAuditVerify:
      return VerifyAudit(client, arguments);
    case Command::kWhy:
      return Why(client, arguments);
    case Command::kMetrics:
      return Metrics(client);
    case Command::kAudit:
    case Command::kFileRead:
    case Command::kLearn:
    case Command::kRun:
    case Command::kExec:
      break;
  }
  return Fail(Code::kSystem, "this command has no single report");
}

void PrintError(const Error& error, bool as_json) {
  if (!as_json || !Print(JsonLine(ErrorObject(error)))) PrintToStderr(ErrorLine(error));
}

// Gives the exit status.
Result<int> Run(std::span<const std::string> words, bool as_json) {
  CF_ASSIGN(const Arguments arguments, ParseArguments(words));
  const Client client(v1::Options().OnWait(ShowProgress(STDERR_FILENO, arguments.command)));
  if (!arguments.launch.command.empty()) {
    const LaunchFailure failure = Launch(client, arguments, as_json);
    PrintError(failure.error, as_json);
    return failure.exit_status;
  }
  if (arguments.command == Command::kAudit) {
    CF_TRY(StreamAudit(client, arguments, as_json));
    return 0;
  }
  if (arguments.command == Command::kFileRead) {
    CF_TRY(ReadHostFile(arguments));
    return 0;
  }
  CF_ASSIGN(const Report report, Perform(client, arguments));
  CF_TRY(Print(as_json ? JsonLine(report.object) : report.text));
  return report.exit_status;
}

int Main(std::span<const std::string> words) {
  ReserveStandardDescriptors();
  const bool as_json = WantsJson(words);
  Result<int> status = 0;
  try {
    status = Run(words, as_json);
  } catch (const std::exception& exception) {
    status = Fail(Code::kSystem, "{}", exception.what());
  }
  if (status) return *status;
  PrintError(status.error(), as_json);
  return IsLaunch(words) ? kLaunchFailed : TraitsOf(status.error().code).exit_status;
}

}  // namespace
}  // namespace capfence::cli

int main(int argc, char** argv) {
  return capfence::cli::Main(std::vector<std::string>(argv + std::min(argc, 1), argv + argc));
}
