#include "broker/wire/problems.h"

#include <algorithm>
#include <boost/beast/http/status.hpp>
#include <cstring>

#include "base/problem.h"
#include "base/text.h"
#include "broker/wire/http1.h"

namespace capfence::broker {
namespace {

std::string LastResponse(Head head, std::string_view body) {
  head.fields.push_back({"Connection", "close"});
  head.length = body.size();
  std::string text;
  AppendHead(head, text);
  return text.append(body);
}

}  // namespace

Error Denial(std::string_view reason, std::string_view errno_name, std::string_view capability,
             std::string_view object) {
  Error error{Code::kDenied,
              fmt::format("{} is denied with {} ({}{}{}); `capfence why` says more", Quote(object),
                          errno_name, reason, capability.empty() ? "" : ": ", capability),
              {{"reason", std::string(reason)}, {"errno", std::string(errno_name)}}};
  if (!capability.empty()) error.facts.push_back({"capability", std::string(capability)});
  return error;
}

Error IoError(int error_number, std::string_view action) {
  const char* name = strerrorname_np(error_number);
  Error error{Code::kIoError,
              MakeSystemFailure(error_number, action).value().detail,
              {{"errno", name != nullptr ? name : "EIO"}}};
  if (error_number == ETIMEDOUT) error.facts.push_back({"status", uint64_t{504}});
  return error;
}

Error BadReply(std::string_view cause) {
  return {Code::kIoError,
          fmt::format("cannot pass on the server's reply: {}", cause),
          {{"errno", "EPROTO"}}};
}

std::string_view FactOf(const Error& error, std::string_view name) {
  const auto fact = std::ranges::find(error.facts, name, &Fact::name);
  const auto* text = fact != error.facts.end() ? std::get_if<std::string>(&fact->value) : nullptr;
  return text != nullptr ? std::string_view(*text) : std::string_view();
}

Head ProblemHead(const Error& error) {
  namespace http = boost::beast::http;
  const auto own_status = std::ranges::find(error.facts, "status", &Fact::name);
  Head head{.status = own_status != error.facts.end()
                          ? static_cast<unsigned>(std::get<uint64_t>(own_status->value))
                          : TraitsOf(error.code).http_status,
            .fields = {{"Content-Type", "application/problem+json"}}};
  head.reason = http::obsolete_reason(http::int_to_status(head.status));
  if (const std::string_view reason = FactOf(error, "reason"); !reason.empty()) {
    head.reason += fmt::format(" by capfence: {}", reason);
    head.fields.push_back({"Capfence-Reason", std::string(reason)});
  }
  if (error.code == Code::kIoError)
    head.fields.push_back({"Capfence-Error", Printable(error.detail)});
  return head;
}

std::string ProblemResponse(const Error& error) {
  return LastResponse(ProblemHead(error), ProblemText(error));
}

std::string ResponseOf(std::string_view type, std::string_view body) {
  return LastResponse(
      {.status = 200, .reason = "OK", .fields = {{"Content-Type", std::string(type)}}}, body);
}

}  // namespace capfence::broker
