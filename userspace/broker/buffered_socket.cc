#include "broker/buffered_socket.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>

namespace capfence::broker {
namespace {

constexpr size_t kBlockBytes = size_t{32} << 10;

bool MayRetry() { return errno == EAGAIN || errno == EINTR; }

class Pump {
 public:
  Pump(int from, int to, Flow flow) : from_(from), to_(to), flow_(std::move(flow)) {}

  bool done() const { return ended_; }
  pollfd Wanted() const {
    if (ended_) return {.fd = -1};
    return flow_.pending.empty() ? pollfd{from_, POLLIN} : pollfd{to_, POLLOUT};
  }

  bool Step(const std::function<bool(bool)>& may_go_on) {
    if (flow_.pending.empty() && !Read()) return false;
    if (flow_.pending.empty()) return true;
    if (!may_go_on(true)) return false;
    const ssize_t sent =
        send(to_, flow_.pending.data(), flow_.pending.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent > 0) flow_.pending.erase(0, static_cast<size_t>(sent));
    // The other end may have closed after an answer that is still to be passed on.
    if (sent < 0 && errno == EPIPE) ended_ = true;
    return sent >= 0 || ended_ || MayRetry();
  }

 private:
  bool Read() {
    std::array<char, kBlockBytes> block;
    const ssize_t got = recv(from_, block.data(), block.size(), MSG_DONTWAIT);
    if (got < 0) return MayRetry();
    ended_ = got == 0;
    if (ended_) shutdown(to_, SHUT_WR);
    flow_.pending.assign(block.data(), static_cast<size_t>(got));
    if (!flow_.filter) return true;
    Result<std::string> filtered = flow_.filter(flow_.pending);
    flow_.pending = filtered.value_or("");
    return filtered.has_value();
  }

  int from_;
  int to_;
  Flow flow_;
  bool ended_ = false;
};

}  // namespace

BufferedSocket::BufferedSocket(int fd, int seconds)
    : fd_(fd), deadline_(BootNow() + kMillisecond * 1000 * seconds) {}

Result<> BufferedSocket::Await(short events) const {
  pollfd wanted{fd_, events};
  const BootTime now = BootNow();
  if (now < deadline_ && poll(&wanted, 1, static_cast<int>((deadline_ - now) / kMillisecond)) != 0)
    return {};
  return Fail(Code::kBadRequest, "the request took too long");
}

Result<> BufferedSocket::Fill() {
  CF_TRY(Await(POLLIN));
  std::array<char, kMostHeadBytes> block;
  const ssize_t got = recv(fd_, block.data(), block.size(), MSG_DONTWAIT);
  if (got > 0) buffer_.append(block.data(), static_cast<size_t>(got));
  if (got > 0 || (got < 0 && MayRetry())) return {};
  return Fail(Code::kBadRequest, "the request was cut short");
}

Result<char> BufferedSocket::Peek() {
  while (buffer_.empty()) CF_TRY(Fill());
  return buffer_.front();
}

Result<std::string> BufferedSocket::Take(size_t bytes) {
  while (buffer_.size() < bytes) CF_TRY(Fill());
  std::string taken = buffer_.substr(0, bytes);
  buffer_.erase(0, bytes);
  return taken;
}

Result<std::string> BufferedSocket::TakeHead() {
  constexpr std::string_view kEnd = "\r\n\r\n";
  size_t end = 0;
  while ((end = buffer_.find(kEnd)) == std::string::npos && buffer_.size() < kMostHeadBytes)
    CF_TRY(Fill());
  if (end <= kMostHeadBytes - kEnd.size()) return Take(end + kEnd.size());
  return Fail(Code::kLimit, "a request's head has at most {} bytes", kMostHeadBytes);
}

Result<> BufferedSocket::Send(std::string_view bytes) {
  while (!bytes.empty()) {
    CF_TRY(Await(POLLOUT));
    const ssize_t sent = send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && !MayRetry()) return FailErrno("answer");
    bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(sent, 0)));
  }
  return {};
}

void BufferedSocket::SendLast(std::string_view bytes) {
  deadline_ = std::max(deadline_, BootNow() + 5000 * kMillisecond);
  if (!Send(bytes)) return;
  shutdown(fd_, SHUT_WR);
  while (Fill()) buffer_.clear();
}

void Relay(int near, int far, Flow outward, Flow inward,
           const std::function<bool(bool)>& may_go_on) {
  constexpr int kQuietMilliseconds = 5000;
  std::array pumps = {Pump(near, far, std::move(outward)), Pump(far, near, std::move(inward))};
  bool well = true;
  while (well && !(pumps[0].done() && pumps[1].done())) {
    std::array wanted = {pumps[0].Wanted(), pumps[1].Wanted()};
    if (poll(wanted.data(), wanted.size(), kQuietMilliseconds) == 0) well = may_go_on(false);
    for (size_t i = pumps.size(); i-- > 0 && well;)
      well = wanted[i].revents == 0 || pumps[i].Step(may_go_on);
  }
  if (well) return;
  const linger abort{.l_onoff = 1, .l_linger = 0};
  for (const int fd : {near, far}) setsockopt(fd, SOL_SOCKET, SO_LINGER, &abort, sizeof(abort));
}

}  // namespace capfence::broker
