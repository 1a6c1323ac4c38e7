#include "broker/buffered_socket.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "broker/wire/http1.h"

namespace capfence::broker {
namespace {

bool MayRetry() { return errno == EAGAIN || errno == EINTR; }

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

Result<std::string> BufferedSocket::Take(size_t bytes) {
  while (buffer_.size() < bytes) CF_TRY(Fill());
  std::string taken = buffer_.substr(0, bytes);
  buffer_.erase(0, bytes);
  return taken;
}

Result<Head> BufferedSocket::TakeRequestHead() {
  MessageReader request(MessageReader::Kind::kRequest);
  while (!request.has_head()) {
    CF_ASSIGN(const size_t taken, request.ReadHead(buffer_));
    buffer_.erase(0, taken);
    if (taken == 0) CF_TRY(Fill());
  }
  return std::move(request.head());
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

}  // namespace capfence::broker
