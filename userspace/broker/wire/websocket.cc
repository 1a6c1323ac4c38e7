#include "broker/wire/websocket.h"

#include "base/encoding.h"
#include "broker/wire/cursor.h"
#include "broker/wire/problems.h"

namespace capfence::broker {
namespace {

constexpr uint8_t kFinal = 0x80;
constexpr uint8_t kReservedBits = 0x70;
constexpr uint8_t kControl = 0x08;
constexpr uint8_t kMasked = 0x80;
constexpr uint8_t kTwoMoreBytes = 126;
constexpr uint8_t kEightMoreBytes = 127;

size_t FrameHeaderBytes(std::string_view start) {
  const int length = start.size() < 2 ? 0 : start[1] & 0x7f;
  return length == kEightMoreBytes ? 10 : length == kTwoMoreBytes ? 4 : 2;
}

std::string FrameHeader(bool is_last, uint8_t opcode, uint64_t length) {
  const std::string start = BigEndian((is_last ? kFinal : 0) | opcode, 1);
  if (length < kTwoMoreBytes) return start + BigEndian(length, 1);
  if (length <= UINT16_MAX) return start + BigEndian(kTwoMoreBytes, 1) + BigEndian(length, 2);
  return start + BigEndian(kEightMoreBytes, 1) + BigEndian(length, 8);
}

}  // namespace

Result<> WebSocketFilter::StartFrame(std::string& out) {
  const std::string header = std::exchange(header_, {});
  Cursor fields(header);
  const uint64_t first = fields.Number(1);
  const uint64_t second = fields.Number(1);
  const auto opcode = static_cast<uint8_t>(first & 0x0f);
  left_ = fields.rest().empty() ? second : fields.Number(fields.rest().size());
  is_last_ = (first & kFinal) != 0;
  control_opcode_ = (opcode & kControl) != 0 ? opcode : 0;
  const bool in_turn =
      control_opcode_ != 0 ? is_last_ && left_ < kTwoMoreBytes : in_message_ == (opcode == 0);
  if ((first & kReservedBits) != 0 || (second & kMasked) != 0 || left_ > INT64_MAX || !in_turn)
    return Failure(BadReply("a WebSocket frame is compressed, masked or out of turn"));
  if (control_opcode_ != 0) return {};
  if (!in_message_) next_opcode_ = opcode;
  in_message_ = !is_last_;
  // The length of the last fragment is known, since nothing is held back after it.
  if (is_last_) out += FrameHeader(true, next_opcode_, redactor_.held() + left_);
  return {};
}

void WebSocketFilter::AddPayload(std::string_view part, std::string& out) {
  left_ -= part.size();
  if (control_opcode_ != 0) {
    control_ += part;
    if (left_ != 0) return;
    redactor_.Redact(control_);
    out += FrameHeader(true, control_opcode_, control_.size());
    out += std::exchange(control_, {});
  } else if (is_last_) {
    redactor_.Feed(part, out);
    if (left_ == 0) redactor_.Flush(out);
  } else {
    std::string fragment;
    redactor_.Feed(part, fragment);
    if (!fragment.empty())
      out += FrameHeader(false, std::exchange(next_opcode_, 0), fragment.size()) + fragment;
  }
}

Result<> WebSocketFilter::Feed(std::string_view bytes, std::string& out) {
  while (!bytes.empty()) {
    if (left_ == 0) {
      header_ += bytes.front();
      bytes.remove_prefix(1);
      if (header_.size() < FrameHeaderBytes(header_)) continue;
      CF_TRY(StartFrame(out));
    }
    const std::string_view part = bytes.substr(0, left_);
    bytes.remove_prefix(part.size());
    AddPayload(part, out);
  }
  return {};
}

}  // namespace capfence::broker
