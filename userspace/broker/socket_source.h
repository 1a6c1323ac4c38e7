// Makes the sockets with which the broker reaches servers. Firewalls and routes can go by a
// socket's uid, so those for a user's sandbox must be that user's. The broker itself never has that
// uid: a small process does, which does nothing else.
#pragma once

#include <boost/system/error_code.hpp>
#include <cerrno>
#include <cstdint>

#include "base/error.h"
#include "base/fd.h"

namespace capfence::broker {

class SocketSource {
 public:
  SocketSource() = default;  // Its sockets are this process's own.
  // Call it as root, and before there are threads. The process ends with this one.
  static Result<SocketSource> ForUser(uint32_t uid, uint32_t gid);

  // As Asio's `open`.
  template <typename Socket, typename ErrorCode>
  ErrorCode Open(Socket& socket, const typename Socket::protocol_type& protocol,
                 ErrorCode& error) const {
    if (!maker_) return socket.open(protocol, error);
    Fd made = Make({protocol.family(), protocol.type()});
    if (!made) return error = ErrorCode(errno, boost::system::system_category());
    if (!socket.assign(protocol, made.get(), error)) made.Release();
    return error;
  }

 private:
  struct Order {
    int family = 0;
    int type = 0;
  };
  [[noreturn]] static void Serve(int channel);
  Fd Make(Order order) const;  // Sets errno if it fails.

  Fd maker_;
};

}  // namespace capfence::broker
