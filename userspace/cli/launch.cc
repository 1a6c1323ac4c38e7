#include "cli/launch.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <climits>
#include <set>

#include "base/encoding.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/user.h"
#include "kernel/entry.h"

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

struct Admission {
  std::string filter;
  std::string scratch;
};

// Tags this process, and returns what it must now set up. A ticket goes out of date when the
// sandbox moves to another epoch between the reply and the entry.
Result<Admission> Enter(const Client& client, const std::string& sandbox,
                        const std::vector<int>& kept, const std::optional<User>& user) {
  constexpr int kAttempts = 20;
  const Target target = Target("/v1/sandboxes").Segment(sandbox).Segment("launch");
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    CF_ASSIGN(const json::object reply, client.Post(target, {}));
    Admission admission{DecodeBase64Url(StringAt(reply, "filter")).value_or(""),
                        Unescape(StringAt(reply, "scratch"))};
    if (admission.filter.empty()) return Fail(Code::kSystem, "the daemon sent no usable filter");
    if (user && !admission.scratch.empty()) CF_TRY(GiveScratch(admission.scratch, *user));
    const Ticket ticket{.pin_dir = Unescape(StringAt(reply, "pin_dir")),
                        .sandbox_id = NumberAt(reply, "sandbox_id"),
                        .slot = static_cast<uint32_t>(NumberAt(reply, "slot")),
                        .epoch = NumberAt(reply, "epoch")};
    CF_ASSIGN(const bool entered, EnterSandbox(ticket, kept));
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

Result<> Confine(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const std::vector<int> kept, DescriptorsToKeep(arguments.launch.keep_fds));
  CF_ASSIGN(const std::optional<User> user, ChooseUser(arguments.launch.user));
  CF_ASSIGN(const std::string sandbox, ChooseSandbox(client, arguments));
  // Once tagged, we are within reach of the sandbox's other tasks, and still have no filter. The
  // exec undoes this.
  if (prctl(PR_SET_DUMPABLE, 0) != 0) return FailErrno("forbid tracing");
  CF_ASSIGN(const Admission admission, Enter(client, sandbox, kept, user));
  CF_TRY(CloseAllBut(kept));
  CF_TRY(DropPrivileges());
  if (user) CF_TRY(BecomeUser(*user));
  if (!admission.scratch.empty()) CF_TRY(UseScratch(admission.scratch));
  return LoadFilter(admission.filter);  // Last, since a policy may deny the calls above.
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

LaunchFailure Launch(const Client& client, const Arguments& arguments) {
  if (Result<> confined = Confine(client, arguments); !confined) {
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
