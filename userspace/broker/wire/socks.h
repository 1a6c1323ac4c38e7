// The messages of SOCKS5, as RFC 1928 has them. There is no I/O here.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace capfence::broker {

inline constexpr char kSocksVersion = 5;

// A message, and how many bytes it took. Each reader gives nothing if it needs more.
struct SocksGreeting {
  size_t bytes = 0;
  bool needs_no_authentication = false;
};
std::optional<SocksGreeting> ReadSocksGreeting(std::string_view bytes);
std::string AnswerTo(const SocksGreeting& greeting);

struct SocksRequest {
  size_t bytes = 0;
  std::string destination;  // HOST:PORT.
};
Result<std::optional<SocksRequest>> ReadSocksRequest(std::string_view bytes);

std::string SocksSuccess();
std::string SocksFailure(const Error& error);

}  // namespace capfence::broker
