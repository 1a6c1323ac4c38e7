#include "kernel/leftovers.h"

#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include <array>
#include <fstream>

#include "kernel/probe.h"

namespace capfence {
namespace {

struct IpcKind {
  const char* listing;
  int (*control)(int id, int command, void* buffer);
};

constexpr auto kIpcKinds = std::to_array<IpcKind>({
    {"/proc/sysvipc/shm",
     [](int id, int command, void* buffer) {
       return shmctl(id, command, static_cast<shmid_ds*>(buffer));
     }},
    {"/proc/sysvipc/msg",
     [](int id, int command, void* buffer) {
       return msgctl(id, command, static_cast<msqid_ds*>(buffer));
     }},
    {"/proc/sysvipc/sem",
     [](int id, int command, void* buffer) { return semctl(id, 0, command, buffer); }},
});

std::vector<int> ListIds(const IpcKind& kind) {
  std::vector<int> ids;
  std::ifstream lines(kind.listing);
  std::string rest;
  for (int key = 0, id = 0; std::getline(lines, rest) && lines >> key >> id;) ids.push_back(id);
  return ids;
}

}  // namespace

// Only the hooks know which sandbox made each object. So a task of the probe's sandbox tries each,
// and the errno says whether its maker is destroyed.
void RemoveOrphanedIpc(const Programs& programs) {
  for (const IpcKind& kind : kIpcKinds) {
    const std::vector<int> ids = ListIds(kind);
    if (ids.empty()) continue;
    std::vector<int> orphans;
    RunInProbeSandbox(programs, [&] {
      std::array<uint64_t, 32> status{};
      std::ranges::copy_if(ids, std::back_inserter(orphans), [&](int id) {
        return kind.control(id, IPC_STAT, status.data()) < 0 && errno == EOWNERDEAD;
      });
      return 0;
    });
    for (const int id : orphans) kind.control(id, IPC_RMID, nullptr);
  }
}

}  // namespace capfence
