#include "controller/bpf_kernel.h"

#include <bpf/bpf.h>
#include <spdlog/spdlog.h>

#include "base/files.h"
#include "base/paths.h"
#include "graph/family.h"
#include "kernel/host_setup.h"
#include "kernel/probe.h"

namespace capfence {

BpfKernel::BpfKernel(Pins pins, Programs programs, State& state, const Cgroups& cgroups)
    : pins_(std::move(pins)),
      programs_(std::move(programs)),
      state_(state),
      sweeper_(state.graph, programs_, state.mirror.maps(), cgroups),
      launches_(programs_, *state.mirror.maps().host) {}

Result<> BpfKernel::MarkSockets(const std::string& admin_path, const std::string& agent_path) {
  cf_config& config = state_.mirror.config();
  CF_ASSIGN(config.admin_socket, programs_.Identify(admin_path));
  CF_ASSIGN(config.agent_socket, programs_.Identify(agent_path));
  CF_ASSIGN(state_.paths.admin_socket, ResolvePath(admin_path));
  CF_ASSIGN(state_.paths.agent_socket, ResolvePath(agent_path));
  std::vector<std::string> present = state_.paths.private_folders;
  std::erase_if(present, [](const std::string& path) { return IdOfFile(path) == FileId(); });
  return GuardFolders(programs_, config, present, state_.paths.trust_folder, Earlier::kDropped);
}

// The hooks refuse to have them removed only while a sandbox has tasks.
Result<> BpfKernel::RestorePins() {
  if (pins_.AreAllPresent(programs_)) return {};
  CF_TRY(state_.remake_folders());
  CF_TRY(pins_.PinAgain(programs_));
  CF_ASSIGN(const cf_identify folder, programs_.Describe(pins_.dir()));
  state_.mirror.maps().host->pin_mount = folder.mount;
  spdlog::warn("pins were removed from {}; they are made again", pins_.dir());
  return {};
}

Result<> BpfKernel::ProveEnforcement() const { return capfence::ProveEnforcement(programs_); }

Result<std::vector<TaggedTask>> BpfKernel::ListTasks() const {
  return capfence::ListTasks(programs_.LinkFd("cf_list_tasks"));
}

void BpfKernel::KillTasks(const std::set<SandboxId>& sandboxes) const {
  const Result<> killed = capfence::KillTasks(programs_.LinkFd("cf_list_tasks"),
                                              [&](SandboxId id) { return sandboxes.contains(id); });
  if (!killed) spdlog::error("cannot kill a destroyed sandbox yet: {}", killed.error().detail);
}

std::vector<std::pair<cf_address_key, cf_host_name>> BpfKernel::ListHostNames() const {
  const int map = programs_.MapFd("cf_host_names");
  std::vector<std::pair<cf_address_key, cf_host_name>> entries;
  for (const cf_address_key& key : KeysOf<cf_address_key>(map)) {
    cf_host_name name{};
    if (bpf_map_lookup_elem(map, &key, &name) == 0) entries.emplace_back(key, name);
  }
  return entries;
}

Result<> BpfKernel::PutHostName(const cf_address_key& key, const cf_host_name& name) {
  if (bpf_map_update_elem(programs_.MapFd("cf_host_names"), &key, &name, BPF_ANY) == 0) return {};
  return FailErrno("add to cf_host_names");
}

void BpfKernel::RemoveHostName(const cf_address_key& key) {
  bpf_map_delete_elem(programs_.MapFd("cf_host_names"), &key);
}

void BpfKernel::DropStaleHandovers() {
  const Graph& graph = state_.graph;
  std::map<SandboxId, int> of_families;
  for (const auto& [id, count] : SweepHandovers(programs_, graph.sandboxes()))
    of_families[RootOf(graph, graph.sandboxes().at(id)).id] += count;
  for (const auto& [id, sandbox] : graph.sandboxes()) {
    if (sandbox.owner != 0)
      AtomicStore(state_.mirror.AccountOf(id).family_handovers, of_families[id]);
  }
}

void BpfKernel::RemoveOrphanedIpc() { capfence::RemoveOrphanedIpc(programs_); }

}  // namespace capfence
