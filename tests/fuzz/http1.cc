// What a client, and what a server, may send the broker in HTTP/1.
#include "broker/wire/http1.h"

#include "broker/upstream_proxy.h"
#include "broker/wire/problems.h"
#include "policy/destination.h"
#include "tests/fuzz/target.h"

namespace capfence {
namespace {

using broker::MessageReader;

struct Message {
  std::string sent_on;  // As the broker writes it.
  size_t bytes = 0;     // Of the input.
  std::string target;
};

// It gets `step` more bytes whenever it needs more.
Result<Message> Read(MessageReader::Kind kind, std::string_view input, size_t step) {
  MessageReader reader(kind);
  Message message;
  std::string body;
  for (size_t offered = 0; !reader.done();) {
    const std::string_view bytes = input.substr(message.bytes, offered - message.bytes);
    CF_ASSIGN(const size_t taken,
              reader.has_head() ? reader.ReadBody(bytes, body) : reader.ReadHead(bytes));
    message.bytes += taken;
    if (taken != 0) continue;
    if (offered == input.size()) CF_TRY(reader.ReadEnd());
    offered = std::min(offered + step, input.size());
  }
  reader.head().RemoveHopByHop();
  message.target = reader.head().target;
  broker::AppendHead(reader.head(), message.sent_on);
  Require(std::ranges::count(message.sent_on, '\n') == std::ranges::count(message.sent_on, '\r') &&
              message.sent_on.find("\r\n\r\n") + 4 == message.sent_on.size(),
          "one head is sent on, with whole line ends");
  broker::AppendBody(reader.head(), body, message.sent_on);
  broker::AppendEnd(reader.head(), reader.trailers(), message.sent_on);
  return message;
}

void FuzzMessage(MessageReader::Kind kind, std::string_view input) {
  const Result<Message> whole = Read(kind, input, input.size());
  if (!whole) return Require(IsText(broker::ProblemResponse(whole.error())), "a refusal is text");
  const Result<Message> in_parts = Read(kind, input, 3);
  Require(in_parts && in_parts->sent_on == whole->sent_on && in_parts->bytes == whole->bytes,
          "how a message is cut up makes no difference");
  if (kind != MessageReader::Kind::kRequest) return;
  const Result<Message> again = Read(kind, whole->sent_on + "GET / HTTP/1.1\r\n\r\n", input.size());
  Require(again && again->bytes == whole->sent_on.size(), "what is sent on is exactly one request");
  if (const auto absolute = broker::ParseAbsoluteTarget(whole->target)) {
    const Result<Scope> site = ParseAuthority(absolute->authority, kHttpPort);
    Require(
        absolute->rest.starts_with('/') && IsText(site ? FormatScope(*site) : site.error().detail),
        "a whole URL gives a site and a path");
  }
}

}  // namespace

void Fuzz(std::string_view input) {
  FuzzMessage(MessageReader::Kind::kRequest, input);
  FuzzMessage(MessageReader::Kind::kReply, input);
  const auto proxy = broker::UpstreamProxy::Parse(input, {});
  Require(!proxy || proxy->authorization.find_first_of("\r\n") == std::string::npos,
          "a proxy's password stays in its field");
}

}  // namespace capfence
