// Reads and writes HTTP/1 messages. There is no I/O here.
#pragma once

#include <memory>

#include "broker/wire/head.h"

namespace capfence::broker {

// One message. It refuses whatever two readers could frame differently, with `bad_request`.
class MessageReader {
 public:
  enum class Kind : uint8_t { kRequest, kReply, kReplyWithoutBody };
  explicit MessageReader(Kind kind);
  MessageReader(MessageReader&&) noexcept;
  MessageReader& operator=(MessageReader&&) noexcept;
  ~MessageReader();

  // Both return how many bytes they took. Offer the rest again, with more after it.
  // A head past kMostHeadBytes fails with `limit`.
  Result<size_t> ReadHead(std::string_view bytes);
  Result<size_t> ReadBody(std::string_view bytes, std::string& body);
  // For the end of the connection, which is the end of some replies.
  Result<> ReadEnd();

  bool has_head() const;
  bool done() const;
  bool keeps_alive() const;
  Head& head();
  Fields& trailers();

  class Parser;

 private:
  std::unique_ptr<Parser> parser_;
  size_t searched_ = 0;
};

// As HTTP/1.1, whatever the head's version.
void AppendHead(const Head& head, std::string& out);
// Part of a body, framed as `head` says.
void AppendBody(const Head& head, std::string_view part, std::string& out);
void AppendEnd(const Head& head, const Fields& trailers, std::string& out);

}  // namespace capfence::broker
