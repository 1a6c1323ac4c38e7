#include "launch/launch.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <climits>
#include <filesystem>
#include <set>
#include <sstream>

#include "base/encoding.h"
#include "base/inside.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/flags/env.h"
#include "cli/profile_recorder.h"
#include "cli/why.h"
#include "kernel/entry.h"
#include "launch/network.h"
#include "launch/supervisor.h"
#include "launch/user.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

// All that we open is close-on-exec, and nothing that came through an exec can be.
bool IsInherited(int fd) { return fcntl(fd, F_GETFD) == 0; }

// In rising order.
Result<std::vector<int>> DescriptorsToKeep(const std::vector<uint64_t>& requested) {
  std::set<int> kept;
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (IsInherited(fd)) kept.insert(fd);
  }
  for (const uint64_t fd : requested) {
    if (fd > INT_MAX || !IsInherited(static_cast<int>(fd))) {
      return Fail(Code::kBadRequest,
                  "--keep-fd {}: that descriptor is not open (sudo closes all above 2)", fd);
    }
    kept.insert(static_cast<int>(fd));
  }
  return std::vector<int>(kept.begin(), kept.end());
}

Result<> CloseAllBut(const std::vector<int>& kept) {
  unsigned first = 0;
  for (const unsigned fd : kept) {
    if (first < fd && close_range(first, fd - 1, 0) != 0) return FailErrno("close descriptors");
    first = fd + 1;
  }
  if (close_range(first, UINT_MAX, 0) != 0) return FailErrno("close descriptors");
  return {};
}

struct Plan {
  bool inside = false;  // We are tagged already, and only move into a child sandbox.
  std::vector<int> kept;
  std::optional<User> user;
  std::string sandbox;
  std::string enforce_at;  // Absolute.
  bool in_existing = false;
};

// As the shell would find it.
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

struct Admission {
  std::string filter;  // Empty if the one that we have will do.
  std::string scratch;
};

// Tags this process, and returns what it must now set up. A ticket goes out of date when the
// sandbox moves to another epoch between the reply and the entry.
Result<Admission> Enter(const Client& client, const Plan& plan) {
  constexpr int kAttempts = 20;
  const auto& [inside, kept, user, sandbox, enforce_at, in_existing] = plan;
  const Fd awaited(enforce_at.empty() ? -1 : open(enforce_at.c_str(), O_PATH | O_CLOEXEC));
  if (!enforce_at.empty() && !awaited) return FailErrno("open {}", Quote(enforce_at));
  json::object request;
  if (awaited) request["enforce_at"] = Escape(enforce_at);
  const Target target = Target("/v1/sandboxes").Segment(sandbox).Segment("launch");
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    CF_ASSIGN(const json::object reply, client.Post(target, request));
    CF_TRY(SetUpNetwork(reply));
    if (reply.contains("read_only_git_config")) CF_TRY(StopGitTracking());
    Admission admission{DecodeBase64Url(StringAt(reply, "filter")).value_or(""),
                        Unescape(StringAt(reply, "scratch"))};
    if (admission.filter.empty() && !inside)
      return Fail(Code::kSystem, "the daemon sent no usable filter");
    if (user && !admission.scratch.empty()) CF_TRY(GiveScratch(admission.scratch, *user));
    const Ticket ticket{.pin_dir = Unescape(StringAt(reply, "pin_dir")),
                        .sandbox_id = NumberAt(reply, "sandbox_id"),
                        .slot = static_cast<uint32_t>(NumberAt(reply, "slot")),
                        .epoch = NumberAt(reply, "epoch")};
    CF_ASSIGN(const bool entered,
              inside ? EnterDescendant(ticket) : EnterSandbox(ticket, kept, awaited.get()));
    if (entered) return admission;
  }
  return Fail(Code::kSystem, "sandbox {} changed during each of {} attempts to enter it", sandbox,
              kAttempts);
}

Result<std::string> ChooseSandbox(const Client& client, const Arguments& arguments) {
  if (arguments.command == Command::kExec) return arguments.sandbox;
  CF_ASSIGN(const Report created, CreateSandbox(client, arguments));
  return std::string(StringAt(created.object, "name"));
}

Result<> Confine(const Client& client, const Plan& plan) {
  // Once tagged, we are within reach of the sandbox's other tasks, and still have no filter. The
  // exec undoes this.
  if (prctl(PR_SET_DUMPABLE, 0) != 0) return FailErrno("forbid tracing");
  CF_ASSIGN(const Admission admission, Enter(client, plan));
  CF_TRY(CloseAllBut(plan.kept));
  // A jailer needs them. The hooks see that it gives them up.
  if (!plan.inside && plan.enforce_at.empty()) CF_TRY(DropPrivileges());
  if (plan.user) CF_TRY(BecomeUser(*plan.user));
  if (!admission.scratch.empty()) CF_TRY(UseScratch(admission.scratch));
  // Last, since a policy may deny the calls above.
  return admission.filter.empty() ? Result<>() : LoadFilter(admission.filter);
}

// Returns only in the child. The parent ends as the child did, and the sandbox of a `run` with it.
Result<> StayBehind(const Client& client, const Plan& plan,
                    const std::optional<ProfileRecorder>& recorder, bool as_json) {
  std::vector<int> given = plan.kept;
  std::erase(given, STDERR_FILENO);
  if (recorder) std::erase(given, STDOUT_FILENO);
  CF_ASSIGN(const std::optional<int> status, ForkAndWait(given));
  if (!status) return {};
  if (recorder) CF_TRY(recorder->Write(client, plan.sandbox, as_json));
  if (plan.in_existing) {
    // By its answer, nothing that the command has left behind is still reading the terminal.
    std::ignore = client.typed().GetSandbox(plan.sandbox);
  } else {
    PrintToStderr(DenialSummary(client, plan.sandbox));
  }
  EndAs(*status);
}

Result<> Prepare(const Client& client, const Arguments& arguments, bool as_json) {
  if (Client::HostOfGuest())
    return Fail(Code::kBadRequest, "a microVM's guest cannot start tasks on its host");
  Plan plan{.inside = IsInSandbox(), .in_existing = arguments.command == Command::kExec};
  CF_ASSIGN(const Variables variables, ReadVariables(arguments.launch));
  if (!arguments.launch.enforce_at.empty()) {
    CF_ASSIGN(plan.enforce_at, FindProgram(arguments.launch.enforce_at));
  }
  CF_ASSIGN(plan.kept, DescriptorsToKeep(arguments.launch.keep_fds));
  // Inside, SUDO_UID is only left over from the launch of our own sandbox.
  if (!plan.inside || !arguments.launch.user.empty()) {
    CF_ASSIGN(plan.user, ChooseUser(arguments.launch.user));
  }
  std::optional<ProfileRecorder> recorder;
  if (arguments.command == Command::kLearn) {
    CF_ASSIGN(recorder, ProfileRecorder::Prepare(client, arguments));
  }
  CF_ASSIGN(plan.sandbox, ChooseSandbox(client, arguments));
  if (recorder || isatty(plan.in_existing ? STDIN_FILENO : STDERR_FILENO) != 0) {
    CF_TRY(StayBehind(client, plan, recorder, as_json));
  }
  // Standard output is for the profile.
  if (recorder && (arguments.file.empty() || as_json)) dup2(STDERR_FILENO, STDOUT_FILENO);
  recorder.reset();
  if (!arguments.launch.keep_env) ClearEnvironment();
  CF_TRY(Confine(client, plan));
  return SetVariables(variables);
}

LaunchFailure Execute(std::vector<std::string> command) {
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
  const int error_number = errno;
  Error error = MakeSystemFailure(error_number, "run " + Quote(command[0])).value();
  if (error_number != ENOENT) return {std::move(error), kCannotExecute};
  error.code = Code::kNotFound;
  return {std::move(error), kCommandNotFound};
}

}  // namespace

LaunchFailure Launch(const Client& client, const Arguments& arguments, bool as_json) {
  if (Result<> confined = Prepare(client, arguments, as_json); !confined) {
    return {std::move(confined.error())};
  }
  return Execute(arguments.launch.command);
}

void ReserveStandardDescriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/", O_PATH | O_CLOEXEC);  // Takes the lowest free number.
  }
}

}  // namespace capfence::cli
