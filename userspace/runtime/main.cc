// capfence-runtime: an OCI runtime that puts itself in a container's sandbox, and then becomes crun
// or runc.
#include <fcntl.h>
#include <unistd.h>

#include <boost/json/serialize.hpp>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/text.h"
#include "launch/inheritance.h"
#include "runtime/amendments.h"
#include "runtime/commands.h"

namespace capfence::runtime {
namespace {

constexpr const char* kHelp = R"(Usage: capfence-runtime [OPTION]... COMMAND [OPTION]... CONTAINER

An OCI runtime that runs each container in a capfence sandbox. A container engine
calls it as it would crun or runc, whose commands and options it takes:

  sudo podman run --runtime /usr/bin/capfence-runtime IMAGE

Annotations choose the sandbox:
  io.capfence.sandbox    one that exists. Without it, one is made from the others
  io.capfence.connect    what it may connect to, separated by spaces
  io.capfence.profile    profiles to apply
  io.capfence.secret     secrets that it may use
  io.capfence.group      its group
The policy's [containers] must list a sandbox, a secret or a group.

Environment, or /etc/default/capfence:
  CAPFENCE_OCI_RUNTIME   crun, runc or the path of one (default: the first on PATH)
  CAPFENCE_RUN_DIR       the daemon's --run-dir (default: /run/capfence)
)";

// containerd reads a runtime's error from its log, and podman from standard error.
int ReportFailure(const Error& error, const CommandLine& line) {
  const std::string message =
      fmt::format("capfence: {}: {}", TraitsOf(error.code).name, error.detail);
  std::ignore = WriteAll(STDERR_FILENO, "", message + "\n");
  const Fd log(open(line.log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  const boost::json::object entry = {
      {"level", "error"}, {"msg", message}, {"time", FormatTime(BootNow())}};
  if (log)
    std::ignore = WriteAll(log.get(), "", (line.logs_json ? serialize(entry) : message) + "\n");
  return TraitsOf(error.code).exit_status;
}

Failure BecomeRuntime(Words words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execv(arguments.front(), arguments.data());
  return FailErrno("run {}", Quote(words.front()));
}

Result<> Perform(Words words, CommandLine& line) {
  if (words.size() == 2 && words[0] == kOnCreate) return OnCreate(words[1]);
  if (words.size() == 2 && words[0] == kOnDelete) return OnDelete(words[1]);
  if (words.empty() || words[0] == "--help" || words[0] == "-h")
    return WriteAll(STDOUT_FILENO, "the help", kHelp);
  launch::ReserveStandardDescriptors();
  CF_TRY(ReadCommandLine(std::move(words), line));
  CF_ASSIGN(Words command, PrepareCommand(line));
  return BecomeRuntime(std::move(command));
}

}  // namespace
}  // namespace capfence::runtime

int main(int argc, char** argv) try {
  capfence::runtime::CommandLine line;
  const capfence::Result<> done = capfence::runtime::Perform({argv + 1, argv + argc}, line);
  return done ? 0 : capfence::runtime::ReportFailure(done.error(), line);
} catch (const std::exception& error) {
  std::fprintf(stderr, "capfence: system: %s\n", error.what());
  return 1;
}
