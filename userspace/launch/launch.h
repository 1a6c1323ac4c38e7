// Turns this process into a command that runs in a sandbox. There is no fork unless something has
// to happen after the command, so the pid, the signals, the terminal and the exit status that the
// caller sees are the command's own.
#pragma once

#include <capfence/v1/client.h>

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "client/call.h"
#include "launch/inheritance.h"
#include "launch/publish.h"
#include "launch/user.h"
#include "protocol/sandboxes.h"

namespace capfence::launch {

struct ExistingSandbox {
  std::string name;
};

// Work for a parent process, which stays outside the sandbox and then ends as the command did.
struct AfterExit {
  std::function<Result<>(const std::string& sandbox)> run;
  // The parent closes its copies of the command's descriptors, except standard error and, if this
  // is set, standard output.
  bool needs_stdout = false;
};

struct Plan {
  std::variant<ExistingSandbox, protocol::CreateRequest> sandbox;
  std::vector<std::string> command;  // Not empty. The first word is looked up in PATH.
  std::optional<User> user;          // Without one, the command has our ids.
  bool user_is_chosen = false;       // And is not only the caller of sudo.
  std::set<int> extra_descriptors;   // To hand over besides 0, 1 and 2. Each must be inherited.
  bool stdout_to_stderr = false;
  bool keep_environment = false;
  Variables variables;  // They override all others.
  // For a jailer: the absolute path of a program. Nothing is enforced until a task executes it.
  std::optional<std::string> enforce_at;
  std::optional<AfterExit> after_exit;
  std::vector<PublishedPort> published;
  // Runs in the sandbox, with the command's environment. It may change that.
  std::function<Result<>()> before_exec;
};

struct LaunchFailure {
  Error error;
  // Only the exec failed. The code is `not_found` if there is no such program.
  bool at_exec = false;
};

// For a user, it first makes the private network that the request asks for.
Result<Reply<protocol::CreatedSandbox>> CreateSandbox(const v1::Client& client,
                                                      protocol::CreateRequest request);

// Returns only if it fails, and the process may be confined by then. It must have one thread.
LaunchFailure Launch(const v1::Client& client, Plan plan);

}  // namespace capfence::launch
