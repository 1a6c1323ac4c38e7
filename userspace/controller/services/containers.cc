#include "controller/services/containers.h"

#include <fcntl.h>

#include "base/files.h"
#include "base/sockets.h"
#include "base/text.h"

namespace capfence {
namespace {

// 0 for the host's. The broker's port needs the loopback, which some runtimes bring up later.
Result<uint64_t> PrepareNetworkOf(int pid) {
  const std::string path = fmt::format("/proc/{}/ns/net", pid);
  if (IdOfFile(path) == IdOfFile("/proc/self/ns/net")) return 0;
  const Fd network(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!network) return FailErrno("open {}", path);
  uint64_t cookie = 0;
  CF_TRY(WithinNetwork(network,
                       [&] { return BringUpLoopback().map([&] { cookie = CurrentNetwork(); }); }));
  return cookie;
}

}  // namespace

Result<> ContainerService::CheckHoldsNoneOfOurs(const PathScope& root) const {
  const auto is_inside = [&](const std::string& folder) { return IsWithin(folder, root.path); };
  if (IdOfFile(root.path) != IdOfFile("/") &&
      std::ranges::none_of(state_.paths.private_folders, is_inside))
    return {};
  return Fail(Code::kForbidden,
              "the container's root, {}, is the host's, or holds a folder of the daemon's",
              Quote(root.path));
}

Result<const Sandbox*> ContainerService::ProvideSandbox(const Principal& actor,
                                                        const NewContainer& container,
                                                        int runtime_pid) {
  const Graph& graph = state_.graph;
  if (container.wishes.sandbox) {
    CF_ASSIGN(const Sandbox* named, FindSandboxFor(graph, container));
    CF_TRY(CheckContainerRoot(graph, named->epoch, named->group, container.root));
    return named;
  }
  CF_ASSIGN(ContainerSandbox made, DescribeSandboxFor(graph, container));
  CF_TRY(CheckContainerRoot(graph, graph.epochs().Latest().number, made.sandbox.group.value_or(""),
                            container.root));
  CF_ASSIGN(made.sandbox.ends_with, IdentifyProcess(runtime_pid));
  sandboxes_.DestroyEnded();  // A container that is restarted has the same name.
  CF_ASSIGN(
      const Change change,
      sandboxes_.Create({actor}, std::move(made.sandbox),
                        {.base = made.base, .trees = {made.read_only, container.read_write}}));
  return &graph.sandboxes().at(change.sandboxes.front().id);
}

Result<uint32_t> ContainerService::Create(const Principal& actor, const NewContainer& container,
                                          std::vector<std::string> own_files, int runtime_pid) {
  if (own_files.size() >= kMostOwnPaths)
    return Fail(Code::kLimit, "a container has at most {} own files", kMostOwnPaths - 1);
  CF_TRY(CheckHoldsNoneOfOurs(container.root));
  CF_ASSIGN(const Sandbox* sandbox, ProvideSandbox(actor, container, runtime_pid));
  own_files.push_back(container.root.path);
  const uint64_t handle = cf_handle(sandbox->id, state_.mirror.SlotOf(sandbox->id));
  return kernel_.AddContainer({.handle = handle, .pid = runtime_pid}, own_files);
}

Result<Change> ContainerService::Start(const Requester& by, uint32_t number, std::string_view id,
                                       int pid) {
  const auto found = kernel_.containers().find(number);
  const Sandbox* sandbox = found != kernel_.containers().end()
                               ? state_.graph.LiveSandbox(found->second.sandbox())
                               : nullptr;
  if (sandbox == nullptr) return Fail(Code::kNotFound, "that container, or its sandbox, has ended");
  const Container earlier = found->second;
  CF_ASSIGN(const ProcessId first, IdentifyProcess(pid));
  CF_ASSIGN(const uint64_t network, PrepareNetworkOf(pid));
  CF_TRY(kernel_.UpdateContainer(number, {earlier.handle, network, pid}));
  std::optional<ProcessId> ends_with;
  if (sandbox->ends_with && sandbox->ends_with->pid == earlier.pid) {
    ends_with = first;
    CF_TRY(resources_.processes.Watch(sandbox->id, first));
  }
  return committer_.Commit(PlanStartContainer(state_.graph, by.actor, *sandbox, id, pid, ends_with),
                           by.idempotency);
}

}  // namespace capfence
