#include "broker/channel.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cstring>

namespace capfence::broker {
namespace {

using Descriptor = boost::asio::posix::stream_descriptor;

// An answer can have every secret of a sandbox.
constexpr size_t kLongestPacket = size_t{1} << 20;
constexpr size_t kMostWaiting = 32768;

struct Control {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

// Sets errno if it fails.
bool SendPacket(int socket, std::string& text, int attached) {
  iovec data{text.data(), text.size()};
  Control control;
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  if (attached >= 0) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = control.bytes.size();
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    *header = {CMSG_LEN(sizeof(attached)), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), &attached, sizeof(attached));
  }
  return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

}  // namespace

std::shared_ptr<Channel> Channel::Open(boost::asio::io_context& io, Fd socket, Handlers handlers) {
  // For a burst of connections while a broker starts. Only root may, and only the daemon needs to.
  const int room = 4 << 20;
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room));
  std::shared_ptr<Channel> channel(new Channel(io, std::move(socket), std::move(handlers)));
  channel->Await(Descriptor::wait_read, &Channel::Receive);
  return channel;
}

void Channel::Await(Descriptor::wait_type event, void (Channel::*step)()) {
  socket_.async_wait(event, [weak = weak_from_this(), step](const boost::system::error_code&) {
    if (const auto self = weak.lock()) ((*self).*step)();
  });
}

// One packet at a time, so that whatever else the process has to do gets its turn.
void Channel::Receive() {
  thread_local const auto buffer = std::make_unique_for_overwrite<char[]>(kLongestPacket);
  iovec data{buffer.get(), kLongestPacket};
  Control control;
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.bytes.data(),
                 .msg_controllen = CMSG_LEN(sizeof(int))};
  const ssize_t got = recvmsg(socket_.native_handle(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) return handlers_.on_close();
  if (got > 0) {
    int attached = -1;
    if (const cmsghdr* header = CMSG_FIRSTHDR(&message))
      std::memcpy(&attached, CMSG_DATA(header), sizeof(attached));
    std::array<unsigned char, 4096> room;
    boost::json::monotonic_resource memory(room.data(), room.size());
    boost::json::error_code damaged;  // Then it is null, and asks for nothing.
    handlers_.on_message(
        boost::json::parse({buffer.get(), static_cast<size_t>(got)}, damaged, &memory),
        Fd(attached));
  }
  Await(Descriptor::wait_read, &Channel::Receive);
}

bool Channel::SendJson(const boost::json::object& message, int attached) {
  std::string text = boost::json::serialize(message);
  if (waiting_.empty()) {
    if (SendPacket(socket_.native_handle(), text, attached)) return true;
    if (errno != EAGAIN) return false;
    Await(Descriptor::wait_write, &Channel::Flush);
  }
  if (waiting_.size() >= kMostWaiting) return false;
  waiting_.push_back(
      {std::move(text), Fd(attached >= 0 ? fcntl(attached, F_DUPFD_CLOEXEC, 0) : -1)});
  return true;
}

void Channel::Flush() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    Packet& next = waiting_.front();
    if (!SendPacket(socket_.native_handle(), next.text, next.attached.get()) && errno == EAGAIN)
      return Await(Descriptor::wait_write, &Channel::Flush);
  }
}

}  // namespace capfence::broker
