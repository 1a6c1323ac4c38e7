// Takes secrets' values out of one reply: its head, its body and its trailers.
#pragma once

#include <optional>

#include "broker/wire/head.h"
#include "broker/wire/redactor.h"

struct z_stream_s;  // NOLINT(readability-identifier-naming): it is zlib's.

namespace capfence::broker {

// Asks the server for a reply that can be searched as it is.
void AskForPlainReply(Head& request);

class ReplyFilter {
 public:
  // It rewrites the head, and drops its length if the body's may change. With no `swaps` it changes
  // nothing. It fails for a body in an encoding that it can't search.
  static Result<ReplyFilter> For(Head& reply, const std::shared_ptr<const Swaps>& swaps);

  // Takes some of `bytes`, and appends little more than kMostHeadBytes, however well they were
  // compressed. Call it again while there are bytes left, or has_more.
  Result<> Feed(std::string_view& bytes, std::string& out);
  bool has_more() const { return has_more_; }
  Result<> Finish(Fields& trailers, std::string& out);

 private:
  Result<> Inflate(std::string_view& bytes, std::string& plain);
  void Pass(std::string_view plain, std::string& out);
  void Redact(Fields& fields) const;

  std::optional<Redactor> redactor_;
  std::shared_ptr<z_stream_s> inflater_;
  bool within_member_ = false;  // Of gzip, which may have several.
  bool has_more_ = false;
  // For gRPC: how far it is from the end of a message.
  bool is_grpc_ = false;
  std::string message_prefix_;
  uint64_t message_left_ = 0;
};

}  // namespace capfence::broker
