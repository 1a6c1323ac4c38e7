// Reading and writing a connection whose other end may be slow or hostile.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/error.h"

namespace capfence::broker {

inline constexpr size_t kMostHeadBytes = size_t{16} << 10;

// Everything fails after one deadline, however the bytes trickle.
class BufferedSocket {
 public:
  BufferedSocket(int fd, int seconds);

  Result<char> Peek();
  Result<std::string> Take(size_t bytes);
  // Up to the first empty line. Fails with `limit` past kMostHeadBytes.
  Result<std::string> TakeHead();
  std::string TakeBuffered() { return std::exchange(buffer_, {}); }

  Result<> Send(std::string_view bytes);
  // Sends a final reply and drains the input. Closing with input unread would reset the connection,
  // and the reply could be lost.
  void SendLast(std::string_view bytes);

 private:
  Result<> Await(short events) const;
  Result<> Fill();

  int fd_;
  BootTime deadline_;
  std::string buffer_;
};

// One direction of a relay.
struct Flow {
  std::string pending;
  // If set, it is given what was read, and returns what to send on.
  std::function<Result<std::string>(std::string_view)> filter;
};

// Copies both ways until both have ended. `may_go_on` is asked just before each send, with true,
// and now and then while all is quiet, with false. If it says no or anything fails, both
// connections are reset when they are closed, so that neither end takes that for a proper end.
void Relay(int near, int far, Flow outward, Flow inward,
           const std::function<bool(bool)>& may_go_on);

}  // namespace capfence::broker
