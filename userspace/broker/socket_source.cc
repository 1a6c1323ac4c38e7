#include "broker/socket_source.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstring>

#include "kernel/entry.h"

namespace capfence::broker {
namespace {

// An errno, with a socket if that is 0.
struct Delivery {
  int error = EPIPE;
  iovec data{&error, sizeof(error)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

}  // namespace

void SocketSource::Serve(int channel) {
  for (Order order; recv(channel, &order, sizeof(order), 0) == sizeof(order);) {
    const Fd made(socket(order.family == AF_INET6 ? AF_INET6 : AF_INET,
                         order.type == SOCK_DGRAM ? SOCK_DGRAM : SOCK_STREAM, 0));
    const int fd = made.get();
    Delivery delivery{made ? 0 : errno};
    cmsghdr* header = CMSG_FIRSTHDR(&delivery.message);
    *header = {CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), &fd, sizeof(fd));
    if (!made) delivery.message.msg_controllen = 0;
    if (sendmsg(channel, &delivery.message, MSG_NOSIGNAL) < 0) break;
  }
  _exit(0);
}

Result<SocketSource> SocketSource::ForUser(uint32_t uid, uint32_t gid) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return FailErrno("make a socket pair");
  SocketSource source;
  source.maker_.Reset(ends[0]);
  const Fd theirs(ends[1]);
  const pid_t child = fork();
  if (child < 0) return FailErrno("fork");
  if (child > 0) return source;
  if (dup2(theirs.get(), STDIN_FILENO) < 0 || close_range(STDOUT_FILENO, UINT_MAX, 0) != 0 ||
      !BecomeIds(uid, gid) || prctl(PR_SET_DUMPABLE, 0) != 0)
    _exit(1);
  Serve(STDIN_FILENO);
}

Fd SocketSource::Make(Order order) const {
  Delivery delivery;
  if (send(maker_.get(), &order, sizeof(order), MSG_NOSIGNAL) < 0 ||
      TEMP_FAILURE_RETRY(recvmsg(maker_.get(), &delivery.message, MSG_CMSG_CLOEXEC)) < 0)
    return {};
  const cmsghdr* header = CMSG_FIRSTHDR(&delivery.message);
  int fd = -1;
  if (header != nullptr) std::memcpy(&fd, CMSG_DATA(header), sizeof(fd));
  errno = delivery.error != 0 ? delivery.error : EMFILE;
  return Fd(fd);
}

}  // namespace capfence::broker
