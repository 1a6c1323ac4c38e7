// The order of the steps in Confine and Prepare is part of the sandbox's security.
#include "launch/launch.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/fd.h"
#include "base/inside.h"
#include "base/sockets.h"
#include "base/text.h"
#include "client/call.h"
#include "kernel/entry.h"
#include "launch/home.h"
#include "launch/network.h"
#include "launch/secrets.h"
#include "launch/supervisor.h"
#include "protocol/launch.h"

namespace capfence::launch {
namespace {

// What Prepare finds out before it changes this process.
struct Destination {
  std::string sandbox;
  std::vector<int> descriptors;
  bool nested = false;  // We are in a sandbox already, and only move into one beneath it.
};

// What is left to set up once this process is in the sandbox.
struct Setup {
  std::string filter;  // Empty if the seccomp filter that we have will do.
  std::optional<User> user;
  std::optional<Home> home;
  Placeholders placeholders;
  std::string trust_folder;
};

// Joins the sandbox's network namespace and sets the proxy variables, if the ticket has them.
Result<> SetUpNetwork(const protocol::LaunchTicket& ticket) {
  if (ticket.network_file && ticket.proxy_network != CurrentNetwork())
    CF_TRY(JoinNetwork(Unescape(*ticket.network_file)));
  const uint64_t port = ticket.proxy_port.value_or(0);
  if (port == 0) return {};
  if (ticket.proxy_network.value_or(0) != CurrentNetwork()) {
    return Fail(Code::kBadRequest, "the sandbox has a private network, and this task is not in it");
  }
  const std::string proxy = fmt::format("http://127.0.0.1:{}", port);
  const std::string direct = "localhost,127.0.0.1,::1";
  // No program needs these, but one that heeds them is told why it was denied. Some read the names
  // in lower case, and others in upper case.
  return SetVariables({{"http_proxy", proxy},
                       {"HTTP_PROXY", proxy},
                       {"https_proxy", proxy},
                       {"HTTPS_PROXY", proxy},
                       {"all_proxy", proxy},
                       {"ALL_PROXY", proxy},
                       {"no_proxy", direct},
                       {"NO_PROXY", direct}});
}

// A user's sandbox has only that user's tasks, whoever launches them.
Result<std::optional<User>> UserFor(const Plan& plan, const protocol::LaunchTicket& ticket) {
  if (!ticket.owner || geteuid() != 0 || (plan.user && plan.user->uid == *ticket.owner))
    return plan.user;
  if (!plan.user_is_chosen) return FindUser(std::to_string(*ticket.owner));
  return Fail(Code::kForbidden, "the sandbox is user {}'s, so its commands run as that user",
              *ticket.owner);
}

// All that takes a look at the host, which the sandbox may not have.
Result<Setup> SetupFrom(const Plan& plan, const protocol::LaunchTicket& ticket) {
  Setup setup{.filter = DecodeBase64Url(ticket.filter.value_or("")).value_or(""),
              .placeholders = ticket.placeholders.value_or(Placeholders()),
              .trust_folder = Unescape(ticket.trust_dir.value_or(""))};
  CF_ASSIGN(setup.user, UserFor(plan, ticket));
  if (!ticket.scratch) return setup;
  const std::string scratch = Unescape(*ticket.scratch);
  if (setup.user && !ticket.owner) CF_TRY(GiveScratch(scratch, *setup.user));
  std::vector<std::string> granted = ticket.readable.value_or(protocol::Strings());
  for (std::string& path : granted) path = Unescape(path);
  setup.home = PlanHome(scratch, Unescape(ticket.home.value_or("")), granted, setup.user);
  return setup;
}

// Tags this process as one of the sandbox's. It tries again if the ticket is out of date, which
// happens when the sandbox moves to another epoch between the daemon's reply and the entry.
Result<Setup> Enter(const v1::Client& client, const Plan& plan, const Destination& to) {
  constexpr int kAttempts = 20;
  protocol::LaunchRequest request{{to.sandbox}};
  Fd awaited;
  if (plan.enforce_at) {
    awaited.Reset(open(plan.enforce_at->c_str(), O_PATH | O_CLOEXEC));
    if (!awaited) return FailErrno("open {}", Quote(*plan.enforce_at));
    request.enforce_at = Escape(*plan.enforce_at);
  }
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    CF_ASSIGN(const auto reply, Call(client, protocol::kLaunch, request));
    CF_ASSIGN(Setup setup, SetupFrom(plan, reply));
    if (setup.filter.empty() && !to.nested)
      return Fail(Code::kSystem, "the daemon sent no usable filter");
    CF_TRY(SetUpNetwork(reply));
    if (reply.read_only_git_config.value_or(false)) CF_TRY(StopGitTracking());
    const Ticket ticket{.pass = static_cast<uint32_t>(reply.pass),
                        .sandbox_id = reply.sandbox_id,
                        .slot = static_cast<uint32_t>(reply.slot),
                        .epoch = reply.epoch};
    CF_ASSIGN(const bool entered, to.nested ? EnterDescendant(ticket)
                                            : EnterSandbox(ticket, to.descriptors, awaited.get()));
    if (entered) return setup;
  }
  return Fail(Code::kSystem, "sandbox {} changed during each of {} attempts to enter it",
              to.sandbox, kAttempts);
}

// A secret's placeholder comes last, since an --env-file may still have the key itself.
Result<> SetEnvironment(const Plan& plan, const Setup& setup) {
  if (setup.home) CF_TRY(UseHome(*setup.home));
  if (!setup.trust_folder.empty()) CF_TRY(SetVariables(SecretVariables({}, setup.trust_folder)));
  CF_TRY(SetVariables(plan.variables));
  return SetVariables({setup.placeholders.begin(), setup.placeholders.end()});
}

Result<> Confine(const v1::Client& client, const Plan& plan, const Destination& to) {
  // Between the tag and the filter, the sandbox's other tasks could otherwise trace this process.
  // The exec makes it dumpable again.
  if (prctl(PR_SET_DUMPABLE, 0) != 0) return FailErrno("forbid tracing");
  CF_ASSIGN(Publisher publisher, Publisher::Listen(plan.published));
  CF_ASSIGN(const Setup setup, Enter(client, plan, to));
  std::vector<int> kept;
  std::ranges::merge(to.descriptors, publisher.descriptors(), std::back_inserter(kept));
  CF_TRY(CloseAllBut(kept));
  // A jailer needs its privileges. The hooks check that it gives them up.
  if (!to.nested && !plan.enforce_at) CF_TRY(DropPrivileges());
  if (setup.user) CF_TRY(BecomeUser(*setup.user));
  // Last of these, since a policy may deny the calls above.
  if (!setup.filter.empty()) CF_TRY(LoadFilter(setup.filter));
  CF_TRY(publisher.Start());
  return SetEnvironment(plan, setup);
}

Result<std::string> FindOrCreateSandbox(const v1::Client& client, const Plan& plan) {
  if (const auto* existing = std::get_if<ExistingSandbox>(&plan.sandbox)) return existing->name;
  CF_ASSIGN(const auto created,
            CreateSandbox(client, std::get<protocol::CreateRequest>(plan.sandbox)));
  return created.name;
}

// Forks if there is work to do after the command, and then succeeds only in the child.
Result<> Supervise(const v1::Client& client, const Plan& plan, const Destination& to) {
  // An existing sandbox outlives the command, and so may a task that the command has started.
  const bool reclaims_terminal =
      std::holds_alternative<ExistingSandbox>(plan.sandbox) && isatty(STDIN_FILENO) != 0;
  if (!plan.after_exit && !reclaims_terminal) return {};
  std::vector<int> to_close = to.descriptors;
  std::erase(to_close, STDERR_FILENO);
  if (plan.after_exit && plan.after_exit->needs_stdout) std::erase(to_close, STDOUT_FILENO);
  CF_ASSIGN(const std::optional<int> status, ForkAndWait(to_close));
  if (!status) return {};
  // Before it replies to this, the daemon stops every such task from reading the terminal.
  if (reclaims_terminal) std::ignore = Call(client, protocol::kGetSandbox, {to.sandbox});
  if (plan.after_exit) CF_TRY(plan.after_exit->run(to.sandbox));
  ExitLike(*status);
}

Result<> Prepare(const v1::Client& client, Plan& plan) {
  Destination to{.descriptors = DescriptorsToKeep(plan.extra_descriptors), .nested = IsInSandbox()};
  CF_ASSIGN(to.sandbox, FindOrCreateSandbox(client, plan));
  CF_TRY(Supervise(client, plan, to));
  if (plan.stdout_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
  plan.after_exit.reset();  // Closes any file that it owns, before we enter the sandbox.
  if (!plan.keep_environment) ClearEnvironment();
  CF_TRY(Confine(client, plan, to));
  return plan.before_exec ? plan.before_exec() : Result<>();
}

Error Execute(std::vector<std::string>& command) {
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
  const int error_number = errno;
  Error error = MakeSystemFailure(error_number, "run " + Quote(command[0])).value();
  if (error_number == ENOENT) error.code = Code::kNotFound;
  return error;
}

}  // namespace

Result<Reply<protocol::CreatedSandbox>> CreateSandbox(const v1::Client& client,
                                                      protocol::CreateRequest request) {
  if (!request.private_net || !IsUser()) return Call(client, protocol::kCreateSandbox, request);
  Reply<protocol::CreatedSandbox> created;
  CF_TRY(WithOwnNetwork([&](int pid) -> Result<> {
    request.network_of = pid;
    CF_ASSIGN(created, Call(client, protocol::kCreateSandbox, request));
    return {};
  }));
  return created;
}

LaunchFailure Launch(const v1::Client& client, Plan plan) {
  if (Result<> confined = Prepare(client, plan); !confined) return {std::move(confined.error())};
  return {.error = Execute(plan.command), .at_exec = true};
}

}  // namespace capfence::launch
