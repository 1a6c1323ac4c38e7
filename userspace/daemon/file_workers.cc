#include "daemon/file_workers.h"

#include <sys/socket.h>

#include "base/encoding.h"
#include "broker/wire/problems.h"
#include "controller/host/same_files.h"

namespace capfence {

Result<> ChargeAsRequest(Backend& backend, const cf_caller& caller) {
  const HttpRequest request{.peer = IdentifyAgent(backend.controller.state.graph, caller)};
  const BootTime now = BootNow();
  CF_TRY(backend.rate_limiter.CheckRate(request.peer, now));
  backend.rate_limiter.Charge(request, now, now, 0);
  return {};
}

Result<> FileWorkers::Start(const Fd& connection, const cf_caller& caller, const Sandbox& sandbox) {
  constexpr ptrdiff_t kMostWorkers = 8;
  Controller& controller = backend_.controller;
  // Its grants name the files of its jail, and the same paths on the host are others.
  if (HasOwnMounts(controller.state, sandbox)) {
    return Fail(Code::kPathDiffers,
                "sandbox {} has mounts of its own, so its guest gets no host files", sandbox.name);
  }
  program_.Reap();
  std::erase_if(workers_, [&](const auto& worker) { return !program_.IsUnreaped(worker.first); });
  if (std::ranges::count(workers_, sandbox.id, &std::pair<const pid_t, SandboxId>::second) >=
      kMostWorkers) {
    return Fail(Code::kRateLimited, "a guest has at most {} file requests at once", kMostWorkers);
  }
  CF_TRY(ChargeAsRequest(backend_, caller));
  CF_ASSIGN(const Launch launch, controller.launches.MakeLaunchPlan(sandbox));
  const auto& [pass, id, slot, epoch] = launch.ticket;
  using std::to_string;
  CF_ASSIGN(const pid_t worker,
            program_.Start({"file", to_string(sandbox.vsock.uid), to_string(sandbox.vsock.gid),
                            EncodeBase64Url(launch.filter), to_string(pass), to_string(id),
                            to_string(slot), to_string(epoch), agent_socket_},
                           {connection.get()}));
  workers_[worker] = sandbox.id;
  // This fails if the worker has ended already.
  std::ignore = controller.launches.ApplyQuotas(sandbox, worker);
  return {};
}

void FileWorkers::Serve(const Fd& connection, const cf_caller& caller) {
  backend_.controller.committer.CatchUp();
  const Sandbox* sandbox = backend_.controller.state.graph.LiveSandbox(caller.sandbox_id);
  const Result<> started = sandbox != nullptr && sandbox->vsock.bound()
                               ? Start(connection, caller, *sandbox)
                               : Fail(Code::kForbidden, "this guest is not bound to a sandbox");
  if (started) return;
  const std::string reply = broker::ProblemResponse(started.error());
  send(connection.get(), reply.data(), reply.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace capfence
