#include "base/sockets.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
// It needs the above.
#include <linux/vm_sockets.h>

#include "base/text.h"

namespace capfence {

uint64_t NetworkOf(int socket) {
  uint64_t cookie = 0;
  socklen_t size = sizeof(cookie);
  getsockopt(socket, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &size);
  return cookie;
}

uint64_t CurrentNetwork() {
  return NetworkOf(Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)).get());
}

Result<> BringUpLoopback() {
  const Fd any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq loopback{.ifr_ifrn = {"lo"}, .ifr_ifru = {.ifru_flags = IFF_UP}};
  return ioctl(any.get(), SIOCSIFFLAGS, &loopback) == 0 ? Result<>()
                                                        : FailErrno("bring up a private loopback");
}

Result<Fd> ListenOnLoopback(uint16_t port) {
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!listener || setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return FailErrno("listen on 127.0.0.1:{}", port);
  }
  return listener;
}

uint16_t PortOf(int socket) {
  sockaddr_in address{};
  socklen_t size = sizeof(address);
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

std::optional<VsockAddress> ParseVsock(std::string_view text) {
  constexpr std::string_view kScheme = "vsock:";
  const size_t colon = text.find(':', kScheme.size());
  if (!text.starts_with(kScheme) || colon == std::string_view::npos) return std::nullopt;
  const uint64_t cid =
      ParseUnsigned(text.substr(kScheme.size(), colon - kScheme.size())).value_or(UINT32_MAX);
  const uint64_t port = ParseUnsigned(text.substr(colon + 1)).value_or(UINT32_MAX);
  if (cid >= UINT32_MAX || port >= UINT32_MAX) return std::nullopt;
  return VsockAddress{static_cast<uint32_t>(cid), static_cast<uint32_t>(port)};
}

std::string FormatVsock(VsockAddress address) {
  return fmt::format("vsock:{}:{}", address.cid, address.port);
}

Fd ConnectToVsock(VsockAddress address) {
  const sockaddr_vm peer{.svm_family = AF_VSOCK, .svm_port = address.port, .svm_cid = address.cid};
  const timeval timeout{.tv_sec = 30};  // The default, 2 s, is short for a busy host.
  Fd connection(socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!connection) return connection;
  setsockopt(connection.get(), AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &timeout, sizeof(timeout));
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&peer), sizeof(peer)) == 0)
    return connection;
  const int error_number = errno;
  connection.Reset();
  errno = error_number;
  return connection;
}

}  // namespace capfence
