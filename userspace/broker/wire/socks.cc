#include "broker/wire/socks.h"

#include <arpa/inet.h>

#include <array>

#include "broker/wire/cursor.h"
#include "broker/wire/problems.h"

namespace capfence::broker {
namespace {

enum SocksReply : char {
  kSucceeded,
  kFailed,
  kNotAllowed,
  kNoNetwork,
  kNoHost,
  kRefused,
  kTimedOut,
  kNoSuchCommand,
  kNoSuchAddressKind
};
enum AddressKind : char { kIpv4 = 1, kName = 3, kIpv6 = 4 };
constexpr char kConnect = 1;
constexpr char kNoAuthentication = 0;

std::string SocksReplyOf(SocksReply reply) {
  return {kSocksVersion, reply, 0, kIpv4, 0, 0, 0, 0, 0, 0};
}

std::string AddressText(std::string_view bytes) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(bytes.size() == 4 ? AF_INET : AF_INET6, bytes.data(), text.data(), text.size());
}

}  // namespace

std::optional<SocksGreeting> ReadSocksGreeting(std::string_view bytes) {
  Cursor message(bytes);
  message.Take(1);
  const std::string_view methods = message.Counted(1);
  if (message.overran()) return std::nullopt;
  return SocksGreeting{2 + methods.size(),
                       methods.find(kNoAuthentication) != std::string_view::npos};
}

std::string AnswerTo(const SocksGreeting& greeting) {
  return {kSocksVersion, greeting.needs_no_authentication ? kNoAuthentication : '\xff'};
}

Result<std::optional<SocksRequest>> ReadSocksRequest(std::string_view bytes) {
  Cursor message(bytes);
  const std::string_view start = message.Take(4);
  if (message.overran()) return std::nullopt;
  if (start[0] != kSocksVersion) return Fail(Code::kBadRequest, "this is not SOCKS5");
  if (start[1] != kConnect) return Fail(Code::kMethodNotAllowed, "the proxy takes only CONNECT");
  const char kind = start[3];
  if (kind != kIpv4 && kind != kName && kind != kIpv6)
    return MakeFailure(Code::kBadRequest, "there is no such kind of address",
                       {{"errno", "EAFNOSUPPORT"}});
  const std::string_view address =
      kind == kName ? message.Counted(1) : message.Take(kind == kIpv4 ? 4 : 16);
  const uint64_t port = message.Number(2);
  if (message.overran()) return std::nullopt;
  std::string host = kind == kName ? std::string(address) : AddressText(address);
  if (host.find(':') != std::string::npos && !host.starts_with('[')) host = "[" + host + "]";
  return SocksRequest{bytes.size() - message.rest().size(), fmt::format("{}:{}", host, port)};
}

std::string SocksSuccess() { return SocksReplyOf(kSucceeded); }

// Overload is no fault of the destination's, so it isn't "not allowed".
std::string SocksFailure(const Error& error) {
  const std::string_view cause = FactOf(error, "errno");
  if (error.code == Code::kDenied)
    return SocksReplyOf(FactOf(error, "reason") == "limit" ? kFailed : kNotAllowed);
  if (error.code == Code::kMethodNotAllowed) return SocksReplyOf(kNoSuchCommand);
  if (error.code != Code::kIoError)
    return SocksReplyOf(cause == "EAFNOSUPPORT" ? kNoSuchAddressKind : kFailed);
  return SocksReplyOf(cause == "ECONNREFUSED"  ? kRefused
                      : cause == "ENETUNREACH" ? kNoNetwork
                      : cause == "ETIMEDOUT"   ? kTimedOut
                                               : kNoHost);
}

}  // namespace capfence::broker
