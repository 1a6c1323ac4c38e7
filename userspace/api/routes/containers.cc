#include "protocol/containers.h"

#include "api/route.h"
#include "base/text.h"

namespace capfence {
namespace {

Result<std::vector<Scope>> VolumesOf(const protocol::Strings& paths) {
  std::vector<Scope> scopes;
  for (const std::string& path : paths) {
    CF_ASSIGN(scopes.emplace_back(), MakePathScope(Unescape(path)));
  }
  return scopes;
}

Reply<protocol::CreatedContainer> CreateContainer(const Call& call,
                                                  const protocol::ContainerRequest& request) {
  size_t listed = 0;
  for (const protocol::Strings* list : {&request.profiles, &request.connect, &request.secrets,
                                        &request.read_only, &request.read_write, &request.sockets})
    listed += list->size();
  CF_TRY(CheckGrantCount(call.graph.limits(), listed, {}));
  NewContainer container{
      Unescape(request.id),
      request.kubernetes_namespace,
      {request.sandbox, request.group, request.profiles, request.connect, request.secrets}};
  CF_ASSIGN(container.root, MakePathScope(Unescape(request.root)));
  CF_ASSIGN(container.read_only, VolumesOf(request.read_only));
  CF_ASSIGN(container.read_write, VolumesOf(request.read_write));
  CF_ASSIGN(container.sockets, VolumesOf(request.sockets));
  std::vector<std::string> own_files;
  std::ranges::transform(request.own_files, std::back_inserter(own_files), Unescape);
  CF_ASSIGN(const uint32_t number,
            call.controller.containers.Create(call.actor, container, own_files, call.peer.pid));
  const SandboxId sandbox = call.controller.kernel.containers().at(number).sandbox();
  return protocol::CreatedContainer{number, call.graph.sandboxes().at(sandbox).name};
}

Reply<protocol::StartedContainer> StartContainer(const Call& call,
                                                 const protocol::StartContainerRequest& request) {
  const uint32_t number = ContainerNumber(request.container);
  const auto render = [](const Change& change) { return protocol::StartedContainer{change.fence}; };
  return Commit(call, render, [&](const Requester& by) -> Result<Change> {
    CF_ASSIGN(Change change, call.controller.containers.Start(
                                 by, number, Unescape(request.id),
                                 static_cast<int>(std::min<uint64_t>(request.pid, INT_MAX))));
    CF_TRY(
        call.backend.listeners->OpenForContainer(call.controller.kernel.containers().at(number)));
    return change;
  });
}

}  // namespace

// A container ends with the process that creates it, so there is no repeating that request.
Routes ContainerRoutes() {
  return {Query(protocol::kCreateContainer, Action::kAdminister, CreateContainer),
          Command(protocol::kStartContainer, Action::kAdminister, StartContainer)};
}

}  // namespace capfence
