#include "kernel/probe.h"

#include <bpf/bpf.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>

namespace capfence {
namespace {

// Returns the errno. Connecting a UDP socket sends nothing, even if it is allowed.
int ConnectWhileTagged(int enter_program) {
  cf_launch launch{.sandbox_id = CF_PROBE_ID, .slot = CF_PROBE_SLOT};
  if (const int error = RunProgram(enter_program, &launch, sizeof(launch))) return error;
  const sockaddr_in peer{AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}};
  const int udp = socket(AF_INET, SOCK_DGRAM, 0);
  if (udp < 0) return errno;
  return connect(udp, reinterpret_cast<const sockaddr*>(&peer), sizeof(peer)) == 0 ? 0 : errno;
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

}  // namespace

Result<> ProveEnforcement(const Programs& programs) {
  CF_TRY(ProveSocketStorage(programs));
  const pid_t child = fork();
  if (child < 0) return FailErrno("start the probe");
  if (child == 0) _exit(ConnectWhileTagged(programs.ProgramFd("cf_enter")));
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return FailErrno("wait for the probe");
  }
  const int error = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
  const uint32_t first = 0;
  uint64_t denials = 0;  // The programs' one variable.
  bpf_map_lookup_elem(programs.MapFd(".bss"), &first, &denials);
  if (error == EPERM && denials > 0) return {};
  return Fail(Code::kUnsupportedHost,
              "the hooks are attached, but they did not deny a forbidden connect ({})",
              error == 0 ? "it succeeded" : std::generic_category().message(error));
}

}  // namespace capfence
