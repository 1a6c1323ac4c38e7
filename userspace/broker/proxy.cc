#include "broker/proxy.h"

#include <sys/socket.h>

#include <cstring>
#include <memory>
#include <thread>

#include "broker/heads.h"
#include "broker/stream.h"
#include "broker/connection_limits.h"

namespace capfence::broker {
namespace {

bool Receive(Arrival& arrival, Fd& client) {
  iovec data{&arrival, sizeof(arrival)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  if (TEMP_FAILURE_RETRY(recvmsg(kArrivalsFd, &message, MSG_CMSG_CLOEXEC)) != sizeof(arrival))
    return false;
  int fd = -1;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message))
    std::memcpy(&fd, CMSG_DATA(header), sizeof(fd));
  client.Reset(fd);
  return true;
}

// With no thread to spare there is no waiting to hear which protocol it speaks.
void TurnAway(const Fd& client, const Error& error) {
  const std::string reply = ProblemResponse(error);
  std::array<char, 4096> unread;
  recv(client.get(), unread.data(), unread.size(), MSG_DONTWAIT);
  send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

}  // namespace

void RunProxy(Authority& authority) {
  const auto tally = std::make_shared<Tally>();
  Arrival arrival{};
  while (true) {
    Fd client;
    if (!Receive(arrival, client)) return;
    if (!client) continue;
    if (const Result<> admitted = tally->Admit(arrival); !admitted) {
      TurnAway(client, authority.ReportLimit(arrival, admitted.error().detail));
      continue;
    }
    try {
      std::thread([&authority, tally, arrival, client = std::move(client)] {
        ServeStream(authority, arrival, client);
        tally->Release(arrival);
      }).detach();
    } catch (const std::system_error&) {
      tally->Release(arrival);
      authority.ReportLimit(arrival, "");
    }
  }
}

}  // namespace capfence::broker
