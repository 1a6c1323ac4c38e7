#include "broker/wire/reply_filter.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "broker/wire/cursor.h"
#include "broker/wire/problems.h"

namespace capfence::broker {
namespace {

constexpr size_t kFilterBlock = kMostHeadBytes;

std::vector<std::string> EncodingsIn(const Head& reply, std::string_view field) {
  std::vector<std::string> encodings = reply.Tokens(field);
  std::erase(encodings, "identity");
  return encodings;
}

Result<std::shared_ptr<z_stream>> MakeInflater() {
  constexpr int kGzipOrZlib = MAX_WBITS + 32;
  std::shared_ptr<z_stream> inflater(new z_stream{}, [](z_stream* stream) {
    inflateEnd(stream);
    delete stream;
  });
  if (inflateInit2(inflater.get(), kGzipOrZlib) != Z_OK)
    return Failure(IoError(ENOMEM, "decompress a reply"));
  return inflater;
}

}  // namespace

void AskForPlainReply(Head& request) {
  request.Set("accept-encoding", "identity");
  request.Remove("Sec-WebSocket-Extensions");
  for (const std::string_view name : {"grpc-accept-encoding", "connect-accept-encoding"}) {
    if (request.Find(name) != nullptr) request.Set(name, "identity");
  }
}

Result<ReplyFilter> ReplyFilter::For(Head& reply, const std::shared_ptr<const Swaps>& swaps) {
  ReplyFilter filter;
  if (!swaps) return filter;
  // No error quotes the reply, which could have the value anywhere.
  const std::vector<std::string> encodings = EncodingsIn(reply, "Content-Encoding");
  const bool inflates =
      encodings.size() == 1 &&
      (encodings[0] == "gzip" || encodings[0] == "x-gzip" || encodings[0] == "deflate");
  if ((!encodings.empty() && !inflates) || !EncodingsIn(reply, "grpc-encoding").empty() ||
      !EncodingsIn(reply, "connect-content-encoding").empty() ||
      reply.Find("Sec-WebSocket-Extensions") != nullptr) {
    return Failure(BadReply("it is compressed in a way that can't be searched for a secret"));
  }
  if (inflates) {
    CF_ASSIGN(filter.inflater_, MakeInflater());
    reply.Remove("Content-Encoding");
  }
  // These formats count their own bytes.
  const std::string* type = reply.Find("Content-Type");
  filter.is_grpc_ = type != nullptr && reply.version >= 20 && type->starts_with("application/grpc");
  const bool is_counted = filter.is_grpc_ || reply.status == 206 ||
                          (type != nullptr && type->find("proto") != std::string::npos);
  const auto keeps_length = [](const Swap& swap) { return swap.from.size() == swap.to.size(); };
  if (inflates || (!is_counted && !std::ranges::all_of(*swaps, keeps_length))) reply.length.reset();
  filter.redactor_.emplace(swaps, is_counted);
  filter.redactor_->Redact(reply.reason);
  filter.Redact(reply.fields);
  return filter;
}

void ReplyFilter::Redact(Fields& fields) const {
  for (Field& field : fields) {
    redactor_->Redact(field.name);
    redactor_->Redact(field.value);
  }
}

Result<> ReplyFilter::Inflate(std::string_view& bytes, std::string& plain) {
  z_stream& stream = *inflater_;
  plain.resize(kFilterBlock);
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(plain.data());
  stream.avail_out = static_cast<uInt>(plain.size());
  within_member_ = within_member_ || !bytes.empty();
  const int status = inflate(&stream, Z_SYNC_FLUSH);
  if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
    return Failure(BadReply("it can't be decompressed"));
  bytes.remove_prefix(bytes.size() - stream.avail_in);
  plain.resize(plain.size() - stream.avail_out);
  has_more_ = status != Z_STREAM_END && stream.avail_out == 0;
  if (status == Z_STREAM_END) within_member_ = inflateReset(&stream) != Z_OK;
  return {};
}

// A gRPC client may wait for a whole message before it sends its next, so none is held back.
void ReplyFilter::Pass(std::string_view plain, std::string& out) {
  constexpr size_t kPrefixBytes = 5;
  redactor_->Feed(plain, out);
  while (is_grpc_ && !plain.empty()) {
    const size_t step = message_left_ != 0 ? std::min<uint64_t>(message_left_, plain.size()) : 1;
    if (message_left_ != 0) {
      message_left_ -= step;
    } else {
      message_prefix_ += plain.front();
    }
    if (message_prefix_.size() == kPrefixBytes)
      message_left_ = Cursor(std::exchange(message_prefix_, {}).substr(1)).Number(4);
    plain.remove_prefix(step);
  }
  if (is_grpc_ && message_left_ == 0 && message_prefix_.empty()) redactor_->Flush(out);
}

Result<> ReplyFilter::Feed(std::string_view& bytes, std::string& out) {
  if (inflater_) {
    std::string plain;
    CF_TRY(Inflate(bytes, plain));
    Pass(plain, out);
    return {};
  }
  const std::string_view part = bytes.substr(0, kFilterBlock);
  bytes.remove_prefix(part.size());
  if (redactor_) {
    Pass(part, out);
  } else {
    out += part;
  }
  return {};
}

Result<> ReplyFilter::Finish(Fields& trailers, std::string& out) {
  if (!redactor_) return {};
  if (within_member_) return Failure(BadReply("its compressed body was cut short"));
  redactor_->Flush(out);
  Redact(trailers);
  return {};
}

}  // namespace capfence::broker
