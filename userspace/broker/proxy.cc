#include "broker/proxy.h"

#include <sys/socket.h>

#include <cstring>
#include <map>
#include <memory>
#include <thread>

#include "broker/heads.h"
#include "broker/stream.h"

namespace capfence::broker {
namespace {

constexpr size_t kMostOfSandbox = 256;
constexpr size_t kMostOfFamily = CF_FAMILY_SHARE * kMostOfSandbox;
constexpr size_t kMostInAll = 4096;
// These are kept for sandboxes that have few, so that a handful can't shut out the rest.
constexpr size_t kReserved = 1024;
constexpr size_t kFew = 4;

class Tally {
 public:
  bool Admit(const Arrival& arrival) {
    const std::lock_guard lock(mutex_);
    const size_t of_family = CountOf(families_, arrival.family);
    if (CountOf(sandboxes_, arrival.caller.sandbox_id) >= kMostOfSandbox ||
        of_family >= kMostOfFamily || all_ >= kMostInAll - (of_family < kFew ? 0 : kReserved)) {
      return false;
    }
    ++sandboxes_[arrival.caller.sandbox_id];
    ++families_[arrival.family];
    ++all_;
    return true;
  }

  void Release(const Arrival& arrival) {
    const std::lock_guard lock(mutex_);
    if (--sandboxes_[arrival.caller.sandbox_id] == 0) sandboxes_.erase(arrival.caller.sandbox_id);
    if (--families_[arrival.family] == 0) families_.erase(arrival.family);
    --all_;
  }

 private:
  using Counts = std::map<uint64_t, size_t>;
  static size_t CountOf(const Counts& counts, uint64_t id) {
    return counts.contains(id) ? counts.at(id) : 0;
  }

  std::mutex mutex_;
  Counts sandboxes_;
  Counts families_;
  size_t all_ = 0;
};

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
void TurnAway(Authority& authority, const Arrival& arrival, const Fd& client) {
  const std::string reply = ProblemResponse(authority.ReportLimit(
      arrival,
      fmt::format("too many connections to the proxy: a sandbox has at most {}", kMostOfSandbox)));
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
    if (!tally->Admit(arrival)) {
      TurnAway(authority, arrival, client);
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
