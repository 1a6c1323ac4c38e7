// A reader of `GET /v1/audit?follow=true`, which takes nothing until it is asked to.
#pragma once

#include "tests/guest/audit/records.h"

namespace capfence::test {

class Stream {
 public:
  Stream(const Daemon& daemon, uint64_t after) : socket_(ConnectToPath(daemon.SocketPath())) {
    const std::string request = fmt::format(
        "GET /v1/audit?follow=true&after={} HTTP/1.1\r\nHost: localhost\r\n\r\n", after);
    Checked(send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL), "send a request");
    const std::string head = TakeUpTo("\r\n\r\n");
    EXPECT_THAT(head, HasSubstr("Content-Type: application/x-ndjson"));
    EXPECT_THAT(head, HasSubstr("Transfer-Encoding: chunked"));
  }

  // All the lines so far. No JSON has a raw line end, so one also ends a chunk.
  const std::string& ReadUpTo(uint64_t seq) {
    while (last_ < seq) {
      const size_t size = std::stoul(TakeUpTo("\r\n"), nullptr, 16);
      const std::string chunk = TakeUpTo("\r\n");
      EXPECT_EQ(chunk.size(), size);
      last_ = SeqsOf(chunk).back();
      lines_ += chunk;
    }
    return lines_;
  }

 private:
  std::string TakeUpTo(std::string_view end) {
    while (received_.find(end) == std::string::npos) {
      const std::string more = ReceiveFrom(socket_.get());
      if (more.empty()) throw std::runtime_error("the stream ended after: " + lines_ + received_);
      received_ += more;
    }
    std::string taken = received_.substr(0, received_.find(end));
    received_.erase(0, taken.size() + end.size());
    return taken;
  }

  Fd socket_;
  std::string received_;
  std::string lines_;
  uint64_t last_ = 0;
};

}  // namespace capfence::test
