// What a client, and what a server, may send the broker's proxy.
#include "broker/heads.h"
#include "policy/destination.h"
#include "tests/fuzz/target.h"

namespace capfence {
namespace {

void FuzzRequest(std::string_view input) {
  const Result<broker::ProxyRequest> request = broker::ReadProxyRequest(input);
  const Result<Scope> judged = request.and_then([](const broker::ProxyRequest& read) {
    return ParseDestination(Class::kNetConnect, read.destination);
  });
  if (!judged) {
    Require(IsText(broker::ProblemResponse(judged.error())), "a refusal is text");
    return;
  }
  if (request->head.empty()) return;
  Require(request->head.find("\r\n\r\n") + 4 == request->head.size(), "one head is sent on");
  const Result<broker::RequestHead> sent = broker::ParseRequestHead(request->head);
  if (!sent) return;
  Require(sent->fields.front().first == "Host" &&
              request->destination.starts_with(sent->fields.front().second),
          "the server is asked for the site that was judged");
}

void FuzzResponse(std::string_view input) {
  const Result<std::string> whole = broker::LastResponse()(input);
  broker::LastResponse filter;
  const Result<std::string> first = filter(input.substr(0, input.size() / 2));
  if (!whole || !first) return;
  const Result<std::string> second = filter(input.substr(input.size() / 2));
  Require(second && *first + *second == *whole, "how an answer is cut up makes no difference");
}

}  // namespace

void Fuzz(std::string_view input) {
  FuzzRequest(input);
  FuzzResponse(input);
}

}  // namespace capfence
