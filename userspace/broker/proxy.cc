#include "broker/proxy.h"

#include <sys/socket.h>

#include <cstring>
#include <memory>
#include <thread>

#include "broker/connection_limits.h"
#include "broker/heads.h"
#include "broker/stream.h"

namespace capfence::broker {
namespace {

bool Receive(AcceptedConnection& accepted, Fd& client) {
  iovec data{&accepted, sizeof(accepted)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  if (TEMP_FAILURE_RETRY(recvmsg(kConnectionsFd, &message, MSG_CMSG_CLOEXEC)) != sizeof(accepted))
    return false;
  int fd = -1;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message))
    std::memcpy(&fd, CMSG_DATA(header), sizeof(fd));
  client.Reset(fd);
  return true;
}

// There is no thread to wait for the client's first byte, so the refusal is in HTTP whichever
// protocol it speaks.
void TurnAway(const Fd& client, const Error& error) {
  const std::string reply = ProblemResponse(error);
  std::array<char, 4096> unread;
  recv(client.get(), unread.data(), unread.size(), MSG_DONTWAIT);
  send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

}  // namespace

void RunProxy(DaemonChannel& daemon) {
  const auto limits = std::make_shared<ConnectionLimits>();
  AcceptedConnection accepted{};
  while (true) {
    Fd client;
    if (!Receive(accepted, client)) return;
    if (!client) continue;
    if (const Result<> admitted = limits->Acquire(accepted); !admitted) {
      TurnAway(client, daemon.ReportLimit(accepted, admitted.error().detail));
      continue;
    }
    try {
      std::thread([&daemon, limits, accepted, client = std::move(client)] {
        ServeStream(daemon, accepted, client);
        limits->Release(accepted);
      }).detach();
    } catch (const std::system_error&) {
      limits->Release(accepted);
      daemon.ReportLimit(accepted, "");
    }
  }
}

}  // namespace capfence::broker
