#include "broker/heads.h"

#include <algorithm>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <cstring>

#include "base/problem.h"
#include "base/text.h"
#include "broker/buffered_socket.h"

namespace capfence::broker {
namespace {

namespace http = boost::beast::http;

bool IsAnyOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(
      names, [&](std::string_view one) { return boost::beast::iequals(name, one); });
}

bool IsAboutConnection(std::string_view name) {
  return IsAnyOf(
      name, {"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Upgrade"});
}

template <typename Parser>
Result<> Parse(Parser& parser, std::string_view text) {
  parser.header_limit(4 * kMostHeadBytes - 1);
  parser.body_limit(boost::none);
  boost::beast::error_code error;
  parser.put(boost::asio::buffer(text), error);
  if (!error && parser.is_header_done()) return {};
  return Fail(Code::kBadRequest, "this is not HTTP/1: {}", error.message());
}

}  // namespace

Result<RequestHead> ParseRequestHead(std::string_view text) {
  http::request_parser<http::empty_body> parser;
  CF_TRY(Parse(parser, text));
  const auto& request = parser.get();
  RequestHead head{std::string(request.method_string()), std::string(request.target()),
                   request.version()};
  for (const auto& field : request) head.fields.emplace_back(field.name_string(), field.value());
  head.content_length = parser.chunked() ? SIZE_MAX : parser.content_length().value_or(0);
  return head;
}

Result<ProxyRequest> ReadProxyRequest(std::string_view text) {
  constexpr std::string_view kScheme = "http://";
  CF_ASSIGN(const RequestHead head, ParseRequestHead(text));
  if (head.method == "CONNECT") return ProxyRequest{head.target};
  std::string_view rest = head.target;
  if (!IsAnyOf(rest.substr(0, kScheme.size()), {kScheme})) {
    return Fail(Code::kBadRequest, "this is a proxy: use CONNECT, or a whole http:// URL");
  }
  rest.remove_prefix(kScheme.size());
  const std::string_view site = rest.substr(0, rest.find_first_of("/?#"));
  rest.remove_prefix(site.size());
  const bool has_port = !site.ends_with(']') && site.find(':') != std::string_view::npos;
  ProxyRequest request{
      fmt::format("{}{}", site, has_port ? "" : ":80"),
      fmt::format("{} {}{} HTTP/1.{}\r\nHost: {}\r\n", head.method,
                  rest.starts_with('/') ? "" : "/", rest, head.version % 10, site)};
  for (const auto& [name, value] : head.fields) {
    if (!IsAboutConnection(name) && !IsAnyOf(name, {"Host"}))
      request.head += fmt::format("{}: {}\r\n", name, value);
  }
  request.head += "Connection: close\r\n\r\n";
  return request;
}

Result<std::string> LastResponse::operator()(std::string_view bytes) {
  if (passed_) return std::string(bytes);
  held_ += bytes;
  std::string out;
  while (!passed_) {
    const size_t end = held_.find("\r\n\r\n");
    if (std::min(end, held_.size()) > 3 * kMostHeadBytes)
      return Fail(Code::kLimit, "the answer's head is too long");
    if (end == std::string::npos) return out;
    http::response_parser<http::empty_body> parser;
    CF_TRY(Parse(parser, std::string_view(held_).substr(0, end + 4)));
    out += held_.substr(0, held_.find('\n') + 1);
    for (const auto& field : parser.get()) {
      const std::string_view name = field.name_string();
      if (!IsAboutConnection(name))
        out += fmt::format("{}: {}\r\n", name, std::string_view(field.value()));
    }
    passed_ = parser.get().result_int() / 100 != 1;
    out += passed_ ? "Connection: close\r\n\r\n" : "\r\n";
    held_.erase(0, end + 4);
  }
  return out + std::exchange(held_, {});
}

std::string ResponseOf(unsigned status, std::string_view type, std::string_view body,
                       std::string_view fields) {
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nConnection: close\r\n{}Content-Length: {}\r\n\r\n{}",
      status, std::string_view(http::obsolete_reason(http::int_to_status(status))), type, fields,
      body.size(), body);
}

std::string ProblemResponse(const Error& error) {
  const std::string_view reason = FactOf(error, "reason");
  std::string response =
      ResponseOf(TraitsOf(error.code).http_status, "application/problem+json", ProblemText(error),
                 reason.empty() ? "" : fmt::format("Capfence-Reason: {}\r\n", reason));
  if (!reason.empty())
    response.insert(response.find('\r'), fmt::format(" by capfence: {}", reason));
  return response;
}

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
  return {Code::kIoError,
          MakeSystemFailure(error_number, action).value().detail,
          {{"errno", name != nullptr ? name : "EIO"}}};
}

std::string_view FactOf(const Error& error, std::string_view name) {
  const auto fact = std::ranges::find(error.facts, name, &Fact::name);
  const auto* text = fact != error.facts.end() ? std::get_if<std::string>(&fact->value) : nullptr;
  return text != nullptr ? std::string_view(*text) : std::string_view();
}

}  // namespace capfence::broker
