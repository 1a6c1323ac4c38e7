// Blocking reads and writes for the file worker, whose guest may be slow or hostile.
#pragma once

#include <string>
#include <string_view>

#include "base/clock.h"
#include "broker/wire/head.h"

namespace capfence::broker {

// Everything fails after one deadline, however the bytes trickle.
class BufferedSocket {
 public:
  BufferedSocket(int fd, int seconds);

  Result<Head> TakeRequestHead();
  Result<std::string> Take(size_t bytes);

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

}  // namespace capfence::broker
