// One end of the socket between the daemon and a broker. Each packet is a JSON object of
// protocol.h, and may come with a descriptor. Neither end ever blocks on the other.
#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <deque>
#include <functional>
#include <memory>

#include "base/fd.h"
#include "protocol/json.h"

namespace capfence::broker {

class Channel : public std::enable_shared_from_this<Channel> {
 public:
  struct Handlers {
    std::function<void(const boost::json::value&, Fd)> on_message;
    std::function<void()> on_close;
  };

  // Dropping the result closes the socket, and no handler is called after that.
  static std::shared_ptr<Channel> Open(boost::asio::io_context& io, Fd socket, Handlers handlers);

  // Returns false if the other end has gone, or has long stopped reading.
  template <protocol::Described Message>
  bool Send(const Message& message, int attached = -1) {
    return SendJson(protocol::ToJson(message), attached);
  }
  bool is_backlogged() const { return !waiting_.empty(); }

 private:
  struct Packet {
    std::string text;
    Fd attached;
  };

  Channel(boost::asio::io_context& io, Fd socket, Handlers handlers)
      : socket_(io, socket.Release()), handlers_(std::move(handlers)) {}
  bool SendJson(const boost::json::object& message, int attached);
  void Await(boost::asio::posix::stream_descriptor::wait_type event, void (Channel::*step)());
  void Receive();
  void Flush();

  boost::asio::posix::stream_descriptor socket_;
  Handlers handlers_;
  std::deque<Packet> waiting_;
};

}  // namespace capfence::broker
