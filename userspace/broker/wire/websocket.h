// Takes secrets' values out of what a WebSocket server sends, in the frames of RFC 6455.
#pragma once

#include "base/error.h"
#include "broker/wire/redactor.h"

namespace capfence::broker {

class WebSocketFilter {
 public:
  explicit WebSocketFilter(std::shared_ptr<const Swaps> swaps)
      : redactor_(std::move(swaps), true) {}

  // A message keeps its length, but its fragments may be cut elsewhere.
  Result<> Feed(std::string_view bytes, std::string& out);

 private:
  Result<> StartFrame(std::string& out);
  void AddPayload(std::string_view part, std::string& out);

  Redactor redactor_;
  std::string header_;  // As much as has come.
  uint64_t left_ = 0;   // Of the payload.
  bool is_last_ = false;
  bool in_message_ = false;
  uint8_t next_opcode_ = 0;     // Of the next fragment that is written.
  uint8_t control_opcode_ = 0;  // Or 0 in a frame of data.
  std::string control_;
};

}  // namespace capfence::broker
