#include "kernel/probe.h"

#include <bpf/bpf.h>
#include <netinet/in.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <future>

namespace capfence {
namespace {

// Runs `work` on a new thread in the probe's sandbox. Both return 0 or an errno.
int RunInProbeSandbox(const Programs& programs, const std::function<int()>& work) {
  const auto enter_and_work = [&] {
    cf_launch launch{.sandbox_id = CF_PROBE_ID, .slot = CF_PROBE_SLOT};
    const int error = RunProgram(programs.ProgramFd("cf_enter"), &launch, sizeof(launch));
    return error != 0 ? error : work();
  };
  return std::async(std::launch::async, enter_and_work).get();
}

// Returns the errno. Connecting a UDP socket sends nothing, even if it is allowed.
int ConnectToLoopback() {
  const sockaddr_in peer{AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}};
  const Fd udp(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!udp) return errno;
  return connect(udp.get(), reinterpret_cast<const sockaddr*>(&peer), sizeof(peer)) == 0 ? 0
                                                                                         : errno;
}

uint64_t CountProbeDenials(const Programs& programs) {
  const uint32_t first = 0;
  uint64_t denials = 0;
  bpf_map_lookup_elem(programs.MapFd(kProbeMap), &first, &denials);
  return denials;
}

// Without this, the hooks would refuse most uses of sockets for lack of room.
Result<> ProveSocketStorage(const Programs& programs) {
  const Fd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int key = probe.get();
  const cf_caller nobody{};
  if (bpf_map_update_elem(programs.MapFd("cf_callers"), &key, &nobody, BPF_ANY) == 0) return {};
  if (errno != ENOMEM) return FailErrno("store a value with a socket");
  return Fail(Code::kSystem,
              "the kernel can't allocate BPF storage for a socket. Recent kernels need a CPU with "
              "cmpxchg16b for that: in a virtual machine, turn on the CPU feature cx16");
}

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

Result<> ProveEnforcement(const Programs& programs) {
  CF_TRY(ProveSocketStorage(programs));
  const uint64_t before = CountProbeDenials(programs);
  const int error = RunInProbeSandbox(programs, ConnectToLoopback);
  if (error == EPERM && CountProbeDenials(programs) > before) return {};
  return Fail(Code::kUnsupportedHost,
              "the hooks are attached, but they did not deny a forbidden connect ({})",
              error == 0 ? "it succeeded" : std::generic_category().message(error));
}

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
