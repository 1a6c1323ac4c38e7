#include "kernel/callers.h"

#include <bpf/bpf.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>

#include "base/sockets.h"

namespace capfence {
namespace {

struct DiagRequest {
  nlmsghdr header;
  inet_diag_req_v2 body;
};

// The kernel's number for the socket at the other end of a loopback connection, or 0.
uint64_t CookieOfPeer(int connection, int diagnostics) {
  sockaddr_in ours{};
  sockaddr_in theirs{};
  socklen_t size = sizeof(sockaddr_in);
  if (getsockname(connection, reinterpret_cast<sockaddr*>(&ours), &size) != 0 ||
      getpeername(connection, reinterpret_cast<sockaddr*>(&theirs), &size) != 0) {
    return 0;
  }
  const DiagRequest request{{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
                            {.sdiag_family = AF_INET,
                             .sdiag_protocol = IPPROTO_TCP,
                             .id = {theirs.sin_port,
                                    ours.sin_port,
                                    {theirs.sin_addr.s_addr},
                                    {ours.sin_addr.s_addr},
                                    0,
                                    {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  // The kernel has answered by the time that the send returns.
  if (send(diagnostics, &request, sizeof(request), 0) < 0 ||
      recv(diagnostics, &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply) ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
      reply.body.id.idiag_dport != ours.sin_port) {
    return 0;
  }
  return uint64_t{reply.body.id.idiag_cookie[1]} << 32 | reply.body.id.idiag_cookie[0];
}

}  // namespace

// Asks for a list of sockets that matches none. A look-up of one socket would answer ENOENT with or
// without tcp_diag.
bool HasTcpDiagnostics() {
  const Fd diagnostics(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const DiagRequest request{{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP},
                            {.sdiag_family = AF_INET, .sdiag_protocol = IPPROTO_TCP}};
  struct {
    nlmsghdr header;
    int error;
  } reply{};
  return send(diagnostics.get(), &request, sizeof(request), 0) >= 0 &&
         recv(diagnostics.get(), &reply, sizeof(reply), MSG_DONTWAIT) == sizeof(reply) &&
         reply.header.nlmsg_type == NLMSG_DONE && reply.error == 0;
}

cf_caller Callers::OnUnix(int connection) const {
  cf_caller caller{};
  const bool found = bpf_map_lookup_elem(programs_.MapFd("cf_callers"), &connection, &caller) == 0;
  return found ? caller : cf_caller{};
}

Result<> Callers::Reserve(int listener, SandboxId sandbox) const {
  const cf_caller caller{sandbox};
  if (bpf_map_update_elem(programs_.MapFd("cf_callers"), &listener, &caller, BPF_ANY) == 0)
    return {};
  return FailErrno("reserve a socket for its sandbox");
}

cf_caller Callers::OnProxy(int connection, int diagnostics) const {
  const uint64_t cookie = CookieOfPeer(connection, diagnostics);
  cf_caller caller{};
  const bool found =
      bpf_map_lookup_and_delete_elem(programs_.MapFd("cf_proxied"), &cookie, &caller) == 0;
  return found ? caller : cf_caller{};
}

// Handing the listener to no sandbox gives it a serial number, which goes when it is closed.
Result<> Callers::AnnounceProxy(int listener, uint16_t port) const {
  cf_launch nobody{.fd = static_cast<uint32_t>(listener)};
  const int error = RunProgram(programs_.ProgramFd("cf_hand_over"), &nobody, sizeof(nobody));
  if (error != 0) return MakeSystemFailure(error, "announce the proxy");
  const int handed_over = programs_.MapFd("cf_handed_over");
  for (const cf_handover& key : KeysOf<cf_handover>(handed_over)) {
    uint64_t file = 0;
    if (key.sandbox_id != 0 || bpf_map_lookup_and_delete_elem(handed_over, &key, &file) != 0)
      continue;
    AtomicStore(config_.proxy.port, port);
    AtomicStore(config_.proxy.network, NetworkOf(listener));
    AtomicStore(config_.proxy.file, file);
    AtomicStore(config_.proxy.serial, key.serial);
  }
  return {};
}

}  // namespace capfence
