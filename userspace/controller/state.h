// What a host knows, in the three places that a commit keeps equal: the store on disk, the graph in
// memory and the kernel's maps. Only the main thread changes the first two.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "controller/journal.h"
#include "graph/token.h"
#include "graph/vault.h"
#include "kernel/mirror.h"
#include "store/secrets_key.h"
#include "store/store.h"

namespace capfence {

// Resolved. No sandbox reaches any but the last two, whatever it holds.
struct DaemonPaths {
  std::vector<std::string> private_folders;
  std::string admin_socket;
  std::string broker_folder;
  std::string agent_socket;
  std::string trust_folder;
};

// The daemon's listeners that a sandbox reaches with no capability, besides agent_socket.
struct OpenListeners {
  bool proxy_is_open = false;         // In the host's network. cf_config has its port.
  std::vector<uint32_t> guest_ports;  // A VMM connects to PATH_PORT, for its Vsock's path.
};

struct State {
  State(Store opened, Graph loaded, Keyring keyring, SecretsKey key, Maps maps, GracePeriod grace)
      : store(std::move(opened)),
        graph(std::move(loaded)),
        keys(std::move(keyring)),
        secrets_key(std::move(key)),
        vault(secrets_key.bytes()),
        mirror(std::move(maps), std::move(grace), graph.mutex()),
        journal(*mirror.maps().pending) {}

  cf_sandbox& CountersOf(const Sandbox& sandbox) const { return mirror.EntryOf(sandbox.id); }
  uint64_t CountTasks() const {
    uint64_t tasks = 0;
    for (const auto& [id, sandbox] : graph.sandboxes())
      tasks += AtomicLoad(CountersOf(sandbox).tasks);
    return tasks;
  }
  // Whether it, or a sandbox beneath it, may have a task.
  bool MayHaveTasks(SandboxId id) const {
    return AtomicLoad(mirror.EntryOf(id).tasks) > 0 || graph.HasKnownChildren(id);
  }

  Store store;
  Graph graph;
  Keyring keys;
  SecretsKey secrets_key;
  Vault vault;
  Mirror mirror;
  Journal journal;
  DaemonPaths paths;
  OpenListeners listeners;
  // Makes the daemon's folders again if they have been removed.
  std::function<Result<>()> remake_folders = [] { return Result<>(); };
};

}  // namespace capfence
