// How a client may begin: with a ClientHello, SOCKS, or any other protocol.
#include "broker/wire/first_bytes.h"

#include "broker/wire/http1.h"
#include "broker/wire/socks.h"
#include "policy/destination.h"
#include "tests/fuzz/target.h"

namespace capfence {
namespace {

using broker::Protocol;

void FuzzProtocols(std::string_view input) {
  const auto whole = broker::ReadFirstBytes(input);
  const auto half = broker::ReadFirstBytes(input.substr(0, input.size() / 2 + 1));
  if (half && half->protocol == Protocol::kTls)
    Require(whole && whole->server_name == half->server_name, "later bytes change no server_name");
  broker::MessageReader request(broker::MessageReader::Kind::kRequest);
  if (request.ReadHead(input) && request.has_head())
    Require(whole && whole->protocol == Protocol::kHttp1,
            "no request is taken for another protocol");
  broker::ProtocolWatcher watcher;
  watcher.Feed(input.substr(0, input.size() / 2));
  Require(watcher.Feed(input.substr(input.size() / 2)) == broker::ProtocolWatcher().Feed(input),
          "how the bytes are cut up makes no difference");
  broker::StartsLikeHttp2Server(input);
}

void FuzzSocks(std::string_view input) {
  const auto greeting = broker::ReadSocksGreeting(input);
  Require(!greeting || greeting->bytes <= input.size(), "a greeting takes only what is there");
  const auto request = broker::ReadSocksRequest(input);
  if (!request || !*request) return;
  Require((*request)->bytes <= input.size(), "a request takes only what is there");
  const Result<Scope> site = ParseDestination(Class::kNetConnect, (*request)->destination);
  Require(IsText(site ? FormatScope(*site) : site.error().detail), "a destination is text");
}

}  // namespace

void Fuzz(std::string_view input) {
  if (input.empty()) return;
  FuzzProtocols(input);
  FuzzSocks(input);
}

}  // namespace capfence
