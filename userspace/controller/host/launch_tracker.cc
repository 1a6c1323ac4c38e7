#include "controller/host/launch_tracker.h"

#include <bpf/bpf.h>
#include <poll.h>

#include <algorithm>
#include "graph/crypto.h"

namespace capfence {
namespace {

bool HasExited(uint32_t pid) {
  const Fd process = OpenProcess(static_cast<int>(pid));
  pollfd state{.fd = process.get(), .events = POLLIN};
  return process ? poll(&state, 1, 0) > 0 : errno != EMFILE;
}

}  // namespace

Result<uint32_t> LaunchTracker::IssuePass(const cf_pass& pass) {
  while (true) {
    const auto number = static_cast<uint32_t>(RandomNumber() | 1);
    if (bpf_map_update_elem(programs_.MapFd("cf_passes"), &number, &pass, BPF_NOEXIST) == 0)
      return number;
    if (errno != EEXIST) return FailErrno("permit the launch");
  }
}

bool LaunchTracker::Expect(const PendingLaunch& launch) {
  if (bpf_map_update_elem(programs_.MapFd("cf_launches"), &launch.pid, &launch.ticket, BPF_ANY) !=
      0)
    return false;
  enforce_at_.erase(launch.pid);
  if (launch.enforce_at) enforce_at_[launch.pid] = *launch.enforce_at;
  return true;
}

std::vector<PendingLaunch> LaunchTracker::TakeExecuted() {
  const uint64_t count = AtomicLoad(host_.launched);
  if (std::exchange(seen_, count) == count) return {};
  const int map = programs_.MapFd("cf_launches");
  std::vector<PendingLaunch> executed;
  for (const uint32_t pid : KeysOf<uint32_t>(map)) {
    PendingLaunch launch{pid};
    if (bpf_map_lookup_elem(map, &pid, &launch.ticket) != 0 || launch.ticket.executed_at == 0)
      continue;
    bpf_map_delete_elem(map, &pid);
    if (auto program = enforce_at_.extract(pid)) launch.enforce_at = std::move(program.mapped());
    executed.push_back(std::move(launch));
  }
  std::ranges::sort(executed, {},
                    [](const PendingLaunch& launch) { return launch.ticket.executed_at; });
  return executed;
}

void LaunchTracker::DropEnded(const Graph& graph) {
  const int launches = programs_.MapFd("cf_launches");
  for (const uint32_t pid : KeysOf<uint32_t>(launches)) {
    cf_ticket ticket{};
    if (HasExited(pid) && bpf_map_lookup_elem(launches, &pid, &ticket) == 0 &&
        ticket.executed_at == 0) {
      bpf_map_delete_elem(launches, &pid);
      enforce_at_.erase(pid);
    }
  }
  const int terminals = programs_.MapFd("cf_terminals");
  for (const SandboxId id : KeysOf<SandboxId>(terminals)) {
    if (graph.KnownSandbox(id) == nullptr) bpf_map_delete_elem(terminals, &id);
  }
}

std::set<SandboxId> LaunchTracker::TakeDetached() {
  const int map = programs_.MapFd("cf_terminals");
  const auto earlier = std::exchange(detached_, {});
  std::set<SandboxId> sandboxes;
  for (const SandboxId id : KeysOf<SandboxId>(map)) {
    cf_terminals terminals{};
    bpf_map_lookup_elem(map, &id, &terminals);
    for (const cf_terminal& launch : terminals.launches) {
      const std::pair key(id, uint64_t{launch.start_time});
      if (launch.pid == 0 || (!earlier.contains(key) && !HasExited(launch.pid))) continue;
      detached_.insert(key);
      if (!earlier.contains(key)) sandboxes.insert(id);
    }
  }
  return sandboxes;
}

}  // namespace capfence
