#include "daemon/brokers.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <spawn.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cstring>
#include <filesystem>

#include "base/encoding.h"
#include "broker/heads.h"
#include "broker/protocol.h"
#include "controller/host/same_files.h"
#include "kernel/callers.h"
#include "policy/destination.h"
#include "policy/filter.h"

namespace capfence {
namespace {

Result<std::array<Fd, 2>> MakeChannel() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return FailErrno("make a socket pair");
  return std::array{Fd(ends[0]), Fd(ends[1])};
}

bool SendConnection(const Fd& channel, broker::AcceptedConnection accepted, int fd) {
  iovec data{&accepted, sizeof(accepted)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(fd))> control{};
  const msghdr message{.msg_iov = &data,
                       .msg_iovlen = 1,
                       .msg_control = control.data(),
                       .msg_controllen = control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &fd, sizeof(fd));
  return sendmsg(channel.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

// The broker handles input from sandboxes, so its questions are not trusted either.
ConnectQuery QueryOf(const broker::Question& question) {
  const Result<Scope> destination =
      ParseDestination(Class::kNetConnect, question.destination.Get());
  if (!destination) return {};
  ConnectQuery query{*destination};
  for (const auto& text : question.addresses) {
    if (text.Get().empty()) break;
    const Result<Scope> address = ParseDestination(Class::kNetConnect, text.Get());
    if (!address || !std::holds_alternative<NetScope>(*address)) return {};
    query.addresses.push_back(std::get<NetScope>(*address));
  }
  return query;
}

Result<> ChargeAsRequest(Backend& backend, const cf_caller& caller) {
  const HttpRequest request{.peer = IdentifyAgent(backend.controller.state.graph, caller)};
  const BootTime now = BootNow();
  CF_TRY(backend.rate_limiter.CheckRate(request.peer, now));
  backend.rate_limiter.Charge(request, now, now, 0);
  return {};
}

void Refuse(const Fd& connection, const Error& error) {
  const std::string reply = broker::ProblemResponse(error);
  send(connection.get(), reply.data(), reply.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace

Brokers::Brokers(boost::asio::io_context& io, Backend& backend, const DaemonOptions& options)
    : io_(io),
      backend_(backend),
      program_((std::filesystem::read_symlink("/proc/self/exe").parent_path() /
                CAPFENCE_BROKER_DIR / broker::kProgramName)
                   .lexically_normal()),
      program_file_(open(program_.c_str(), O_PATH | O_CLOEXEC)),
      agent_socket_(options.run_dir + "/agent.sock"),
      uid_(options.broker_uid) {}

Brokers::~Brokers() { StopProxy(); }

// The new process gets `fds` as 3 and up, and no others but the standard ones.
Result<pid_t> Brokers::Spawn(std::vector<std::string> words, const std::vector<int>& fds) const {
  words.insert(words.begin(), broker::kProgramName);
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  std::string no_search = "LOCALDOMAIN=.";  // The resolver must not append the host's domains.
  const std::array<char*, 2> environment = {no_search.data()};

  const int end = broker::kConnectionsFd + static_cast<int>(fds.size());
  std::vector<Fd> moved;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int error = 0;
  for (const int fd : fds) {
    const int number = broker::kConnectionsFd + static_cast<int>(moved.size());
    moved.emplace_back(fcntl(fd, F_DUPFD_CLOEXEC, end));
    if (error == 0) error = posix_spawn_file_actions_adddup2(&actions, moved.back().get(), number);
  }
  if (error == 0) error = posix_spawn_file_actions_addclosefrom_np(&actions, end);
  const std::string path =
      program_file_ ? fmt::format("/proc/{}/fd/{}", getpid(), program_file_.get()) : program_;
  pid_t pid = 0;
  if (error == 0)
    error = posix_spawn(&pid, path.c_str(), &actions, nullptr, argv.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return MakeSystemFailure(error, "start " + program_);
  return pid;
}

Result<> Brokers::StartProxy() {
  const std::string path = backend_.controller.kernel.pin_dir() + "/cf_sandboxes";
  const Fd map(bpf_obj_get(path.c_str()));
  if (!map) return FailErrno("open {}", path);
  CF_ASSIGN(const uint32_t slots, MaxEntries(map.get()));
  CF_ASSIGN(const std::string filter, CompileFilter(BuiltInSyscalls()));
  CF_ASSIGN(auto connections, MakeChannel());
  CF_ASSIGN(auto questions, MakeChannel());
  const std::string id = std::to_string(uid_);
  CF_ASSIGN(proxy_, Spawn({"proxy", id, id, EncodeBase64Url(filter), std::to_string(slots)},
                          {connections[1].get(), questions[1].get(), map.get()}));
  const int room = 4 << 20;  // For a burst of connections, while it starts.
  setsockopt(connections[0].get(), SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room));
  connections_ = std::move(connections[0]);
  questions_ = WatchInput(io_, std::move(questions[0]), std::bind_front(&Brokers::Answer, this));
  return {};
}

void Brokers::StopProxy() {
  if (proxy_ == 0) return;
  kill(proxy_, SIGKILL);
  children_.emplace(std::exchange(proxy_, 0), 0);
  connections_.Reset();
  questions_.reset();
}

void Brokers::Answer(int questions) {
  broker::Question question{};
  const ssize_t got = recv(questions, &question, sizeof(question), 0);
  if (got < 0 && errno == EAGAIN) return;
  if (got != sizeof(question)) {
    spdlog::warn("{} has ended, and its streams with it; the next connection starts another",
                 broker::kProgramName);
    return StopProxy();
  }
  const ConnectVerdict decision =
      backend_.controller.connections.JudgeConnect(question.caller, QueryOf(question));
  broker::Answer answer{.reason = decision.verdict.reason,
                        .capability = decision.verdict.capability,
                        .until = decision.verdict.until,
                        .fence = backend_.controller.state.graph.fence()};
  for (size_t i = 0; i < decision.reachable.size(); ++i)
    answer.reachable |= uint64_t{decision.reachable[i]} << i;
  if (send(questions, &answer, sizeof(answer), MSG_NOSIGNAL) < 0) StopProxy();
}

void Brokers::Proxy(const Fd& connection, const cf_caller& caller) {
  Controller& controller = backend_.controller;
  const Sandbox* sandbox = controller.state.graph.LiveSandbox(caller.sandbox_id);
  if (caller.sandbox_id == 0 && !HasTcpDiagnostics()) {
    return Refuse(connection, {Code::kUnsupportedHost,
                               fmt::format("{}: {}", kNoTcpDiagnostics, kTcpDiagnosticsFix)});
  }
  if (sandbox == nullptr)
    return Refuse(connection, {Code::kForbidden, "this proxy is only for sandboxes"});
  // No hook has limited the rate of a guest on AF_VSOCK.
  if (const Result<> charged = caller.pid == 0 ? ChargeAsRequest(backend_, caller) : Result<>();
      !charged) {
    return Refuse(connection, charged.error());
  }
  const broker::AcceptedConnection accepted{caller, RootOf(controller.state.graph, *sandbox).id,
                                            controller.state.mirror.SlotOf(sandbox->id)};
  if (proxy_ != 0 && SendConnection(connections_, accepted, connection.get())) return;
  if (proxy_ != 0 && errno != EPIPE && errno != ECONNRESET) {
    controller.connections.JudgeConnect(caller, {});
    return Refuse(connection, {Code::kRateLimited, "the proxy is busy: try again"});
  }
  StopProxy();
  if (const Result<> started = StartProxy(); !started) {
    spdlog::error("{}", started.error().detail);
    return Refuse(connection, started.error());
  }
  SendConnection(connections_, accepted, connection.get());
}

Result<> Brokers::StartFileWorker(const Fd& connection, const cf_caller& caller,
                                  const Sandbox& sandbox) {
  constexpr ptrdiff_t kMostWorkers = 8;
  Controller& controller = backend_.controller;
  // Its grants name the files of its jail, and the same paths on the host are others.
  if (HasOwnMounts(controller.state, sandbox)) {
    return Fail(Code::kPathDiffers,
                "sandbox {} has mounts of its own, so its guest gets no host files", sandbox.name);
  }
  Reap();
  if (std::ranges::count(children_, sandbox.id, &std::pair<const pid_t, SandboxId>::second) >=
      kMostWorkers) {
    return Fail(Code::kRateLimited, "a guest has at most {} file requests at once", kMostWorkers);
  }
  CF_TRY(ChargeAsRequest(backend_, caller));
  CF_ASSIGN(const Launch launch, controller.launches.MakeLaunchPlan(sandbox));
  const auto& [pin_dir, id, slot, epoch] = launch.ticket;
  using std::to_string;
  CF_ASSIGN(const pid_t worker,
            Spawn({"file", to_string(sandbox.vsock.uid), to_string(sandbox.vsock.gid),
                   EncodeBase64Url(launch.filter), pin_dir, to_string(id), to_string(slot),
                   to_string(epoch), agent_socket_},
                  {connection.get()}));
  children_.emplace(worker, sandbox.id);
  // This fails if the worker has ended already.
  std::ignore = controller.launches.ApplyQuotas(sandbox, worker);
  return {};
}

void Brokers::ServeFile(const Fd& connection, const cf_caller& caller) {
  backend_.controller.committer.CatchUp();
  const Sandbox* sandbox = backend_.controller.state.graph.LiveSandbox(caller.sandbox_id);
  const Result<> started = sandbox != nullptr && sandbox->vsock.bound()
                               ? StartFileWorker(connection, caller, *sandbox)
                               : Fail(Code::kForbidden, "this guest is not bound to a sandbox");
  if (!started) Refuse(connection, started.error());
}

void Brokers::Reap() {
  std::erase_if(children_,
                [](const auto& child) { return waitpid(child.first, nullptr, WNOHANG) != 0; });
}

}  // namespace capfence
