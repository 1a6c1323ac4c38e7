#include "broker/socks.h"

#include <arpa/inet.h>

#include <array>

#include "broker/heads.h"

namespace capfence::broker {
namespace {

enum Reply : char {
  kSucceeded,
  kFailed,
  kNotAllowed,
  kNoNetwork,
  kNoHost,
  kRefused,
  kNoSuchCommand = 7
};
enum AddressKind : char { kIpv4 = 1, kName = 3, kIpv6 = 4 };
constexpr char kConnect = 1;
constexpr char kNoAuthentication = 0;

std::string ReplyOf(Reply reply) { return {kSocksVersion, reply, 0, kIpv4, 0, 0, 0, 0, 0, 0}; }

Result<uint8_t> TakeByte(BufferedSocket& client) {
  CF_ASSIGN(const char byte, client.Peek());
  CF_TRY(client.Take(1));
  return byte;
}

Result<std::string> TakeCounted(BufferedSocket& client) {
  CF_ASSIGN(const uint8_t count, TakeByte(client));
  return client.Take(count);
}

Result<std::string> TakeHost(BufferedSocket& client) {
  CF_ASSIGN(const uint8_t kind, TakeByte(client));
  std::string host;
  if (kind == kName) {
    CF_ASSIGN(host, TakeCounted(client));
  } else if (kind == kIpv4 || kind == kIpv6) {
    CF_ASSIGN(const std::string bytes, client.Take(kind == kIpv4 ? 4 : 16));
    std::array<char, INET6_ADDRSTRLEN> text{};
    host = inet_ntop(kind == kIpv4 ? AF_INET : AF_INET6, bytes.data(), text.data(), text.size());
  }
  return host.find(':') != std::string::npos && !host.starts_with('[') ? "[" + host + "]" : host;
}

}  // namespace

Result<std::string> ReadSocksRequest(BufferedSocket& client) {
  CF_TRY(client.Take(1));
  CF_ASSIGN(const std::string methods, TakeCounted(client));
  const bool agreed = methods.find(kNoAuthentication) != std::string::npos;
  CF_TRY(client.Send(std::string{kSocksVersion, agreed ? kNoAuthentication : '\xff'}));
  if (!agreed) return Fail(Code::kBadRequest, "the proxy takes no authentication");
  CF_TRY(client.Take(1));
  CF_ASSIGN(const uint8_t command, TakeByte(client));
  if (command != kConnect) return Fail(Code::kMethodNotAllowed, "the proxy takes only CONNECT");
  CF_TRY(client.Take(1));
  CF_ASSIGN(const std::string host, TakeHost(client));
  CF_ASSIGN(const uint8_t high, TakeByte(client));
  CF_ASSIGN(const uint8_t low, TakeByte(client));
  return fmt::format("{}:{}", host, high << 8 | low);
}

std::string SocksSuccess() { return ReplyOf(kSucceeded); }

std::string SocksFailure(const Error& error) {
  if (error.code == Code::kDenied) return ReplyOf(kNotAllowed);
  if (error.code == Code::kMethodNotAllowed) return ReplyOf(kNoSuchCommand);
  if (error.code != Code::kIoError) return ReplyOf(kFailed);
  const std::string_view cause = FactOf(error, "errno");
  return ReplyOf(cause == "ECONNREFUSED"  ? kRefused
                 : cause == "ENETUNREACH" ? kNoNetwork
                                          : kNoHost);
}

}  // namespace capfence::broker
