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

// The kernel's number for the socket that gets what `ours` sends to `theirs` over loopback, or 0.
uint64_t CookieOfPeer(int protocol, const sockaddr_in& ours, const sockaddr_in& theirs,
                      int diagnostics) {
  constexpr uint32_t kLoopbackDevice = 1;
  // udp_diag takes the two ends the other way round.
  const sockaddr_in& source = protocol == IPPROTO_TCP ? theirs : ours;
  const sockaddr_in& destination = protocol == IPPROTO_TCP ? ours : theirs;
  const DiagRequest request{{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
                            {.sdiag_family = AF_INET,
                             .sdiag_protocol = static_cast<uint8_t>(protocol),
                             .id = {source.sin_port,
                                    destination.sin_port,
                                    {source.sin_addr.s_addr},
                                    {destination.sin_addr.s_addr},
                                    kLoopbackDevice,
                                    {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  // The kernel has answered by the time that the send returns.
  if (send(diagnostics, &request, sizeof(request), 0) < 0 ||
      recv(diagnostics, &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply) ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
      (protocol == IPPROTO_TCP && reply.body.id.idiag_dport != ours.sin_port)) {
    return 0;
  }
  return uint64_t{reply.body.id.idiag_cookie[1]} << 32 | reply.body.id.idiag_cookie[0];
}

}  // namespace

// Asks for a list of sockets that matches none. A look-up of one socket would answer ENOENT with or
// without the module.
bool HasDiagnostics(int protocol) {
  const Fd diagnostics(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const DiagRequest request{
      {sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP},
      {.sdiag_family = AF_INET, .sdiag_protocol = static_cast<uint8_t>(protocol)}};
  struct {
    nlmsghdr header;
    int error;
  } reply{};
  return send(diagnostics.get(), &request, sizeof(request), 0) >= 0 &&
         recv(diagnostics.get(), &reply, sizeof(reply), MSG_DONTWAIT) == sizeof(reply) &&
         reply.header.nlmsg_type == NLMSG_DONE && reply.error == 0;
}

std::string DiagnosticsModule(int protocol) {
  return protocol == IPPROTO_TCP ? "tcp_diag" : "udp_diag";
}

std::string NoDiagnostics(int protocol) {
  return fmt::format("the kernel lacks {}, so the broker can't tell which sandbox {} a host name",
                     DiagnosticsModule(protocol),
                     protocol == IPPROTO_TCP ? "connects to" : "looks up");
}

std::string DiagnosticsFix(int protocol) {
  return fmt::format("run `modprobe {}` on the host, or boot a kernel built with {}=y",
                     DiagnosticsModule(protocol),
                     protocol == IPPROTO_TCP ? "CONFIG_INET_DIAG" : "CONFIG_INET_UDP_DIAG");
}

cf_caller Callers::OnUnix(int connection) const {
  cf_caller caller{};
  const bool found = bpf_map_lookup_elem(programs_.MapFd("cf_callers"), &connection, &caller) == 0;
  return found ? caller : cf_caller{};
}

bool Callers::IsUntagged(int connection) const {
  cf_caller caller{};
  return bpf_map_lookup_elem(programs_.MapFd("cf_callers"), &connection, &caller) != 0 &&
         errno == ENOENT;
}

Result<> Callers::Reserve(int listener, SandboxId sandbox) const {
  const cf_caller caller{sandbox};
  if (bpf_map_update_elem(programs_.MapFd("cf_callers"), &listener, &caller, BPF_ANY) == 0)
    return {};
  return FailErrno("reserve a socket for its sandbox");
}

cf_proxied Callers::OnConnection(int connection, int diagnostics) const {
  const sockaddr_in ours{AF_INET, htons(port()), {htonl(INADDR_LOOPBACK)}};
  sockaddr_in theirs{};
  socklen_t size = sizeof(theirs);
  if (getpeername(connection, reinterpret_cast<sockaddr*>(&theirs), &size) != 0) return {};
  const uint64_t cookie = CookieOfPeer(IPPROTO_TCP, ours, theirs, diagnostics);
  cf_proxied proxied{};
  const bool found =
      bpf_map_lookup_and_delete_elem(programs_.MapFd("cf_proxied"), &cookie, &proxied) == 0;
  return found ? proxied : cf_proxied{};
}

cf_proxied Callers::OnDatagram(const sockaddr_in& from, const sockaddr_in& to,
                               int diagnostics) const {
  const uint64_t cookie = CookieOfPeer(IPPROTO_UDP, to, from, diagnostics);
  cf_proxied proxied{};
  const bool found = ntohl(to.sin_addr.s_addr) == cf_resolver_address(cookie) &&
                     bpf_map_lookup_elem(programs_.MapFd("cf_proxied"), &cookie, &proxied) == 0;
  return found ? proxied : cf_proxied{};
}

// Handing the listener to no sandbox gives it a serial number, which goes when it is closed.
Result<> Callers::AnnounceListener(int listener) const {
  cf_launch nobody{.fd = static_cast<uint32_t>(listener)};
  const int error = RunProgram(programs_.ProgramFd("cf_hand_over"), &nobody, sizeof(nobody));
  if (error != 0) return MakeSystemFailure(error, "announce the broker's port");
  const int handed_over = programs_.MapFd("cf_handed_over");
  cf_listener entry{};
  for (const cf_handover& key : KeysOf<cf_handover>(handed_over)) {
    __u64 file = 0;
    if (key.sandbox_id == 0 && bpf_map_lookup_and_delete_elem(handed_over, &key, &file) == 0 &&
        key.serial > entry.serial) {
      entry = {file, key.serial};
    }
  }
  AtomicStore(config_.proxy_port, PortOf(listener));
  const uint64_t network = NetworkOf(listener);
  if (bpf_map_update_elem(programs_.MapFd("cf_listeners"), &network, &entry, BPF_ANY) == 0)
    return {};
  return FailErrno("announce the broker's port");
}

void Callers::ForgetListener(uint64_t network) const {
  bpf_map_delete_elem(programs_.MapFd("cf_listeners"), &network);
}

std::set<uint64_t> Callers::ListListeners() const {
  const std::vector<uint64_t> networks = KeysOf<uint64_t>(programs_.MapFd("cf_listeners"));
  return {networks.begin(), networks.end()};
}

}  // namespace capfence
