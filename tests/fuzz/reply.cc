// What could carry a secret's value back: a body, compressed or not, WebSocket frames, and a
// request's own fields. Each $ of the input stands for the value, and each % for its placeholder.
#include <boost/algorithm/string/replace.hpp>

#include "broker/wire/credentials.h"
#include "broker/wire/reply_filter.h"
#include "broker/wire/websocket.h"
#include "tests/fuzz/target.h"

namespace capfence {
namespace {

using SharedSwaps = std::shared_ptr<const broker::Swaps>;

const broker::Credential kSecret{"key", "sk-0123456789", "sk-Zq81/Xw4Rb"};

bool HasValue(std::string_view text) { return text.find(kSecret.value) != std::string_view::npos; }

Result<std::string> Filter(broker::Head head, const SharedSwaps& swaps, std::string_view body,
                           size_t step) {
  constexpr size_t kEnough = size_t{1} << 20;
  CF_ASSIGN(broker::ReplyFilter filter, broker::ReplyFilter::For(head, swaps));
  std::string out;
  for (size_t at = 0; at < body.size(); at += step) {
    for (std::string_view rest = body.substr(at, step); !rest.empty() || filter.has_more();) {
      CF_TRY(filter.Feed(rest, out));
      if (out.size() > kEnough) return Fail(Code::kLimit, "it inflates greatly");
    }
  }
  broker::Fields trailers;
  CF_TRY(filter.Finish(trailers, out));
  return out;
}

void FuzzBody(const SharedSwaps& swaps, const std::string& body) {
  for (const broker::Fields& fields :
       {broker::Fields(), broker::Fields{{"Content-Encoding", "gzip"}}}) {
    const Result<std::string> whole = Filter({.fields = fields}, swaps, body, body.size());
    const Result<std::string> in_parts = Filter({.fields = fields}, swaps, body, 5);
    Require(!HasValue(whole.value_or("")) && !HasValue(in_parts.value_or("")),
            "no body has the value");
  }
  const broker::Head grpc{.version = 20, .fields = {{"content-type", "application/grpc"}}};
  Require(Filter(grpc, swaps, body, 5).value().size() == body.size(), "gRPC keeps its lengths");
}

void FuzzFrames(const SharedSwaps& swaps, const std::string& frames) {
  broker::WebSocketFilter filter(swaps);
  std::string out;
  for (size_t at = 0; at < frames.size(); at += 7) {
    if (!filter.Feed(frames.substr(at, 7), out)) return;
  }
  std::string again;
  Require(broker::WebSocketFilter(swaps).Feed(out, again).has_value(), "what is sent on is frames");
}

}  // namespace

void Fuzz(std::string_view input) {
  const std::string text(input);
  broker::Credentials credentials;
  credentials.Update({kSecret});
  const std::string field = boost::replace_all_copy(text, "%", kSecret.placeholder);
  broker::Head request{.fields = {{"Authorization", field}}};
  const bool is_used = !credentials.UsedBy(request).empty();
  const Result<SharedSwaps> swaps =
      credentials.Insert(request, [](const std::string&) { return true; });
  if (!swaps) return;
  Require(is_used || request.fields.front().value == field,
          "only a secret that was judged goes in");
  const std::string echo = boost::replace_all_copy(text, "$", kSecret.value);
  FuzzBody(*swaps, echo);
  FuzzFrames(*swaps, echo);
}

}  // namespace capfence
