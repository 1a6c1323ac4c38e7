// SOCKS5 (RFC 1928), with no authentication and only CONNECT.
#pragma once

#include "broker/buffered_socket.h"

namespace capfence::broker {

inline constexpr char kSocksVersion = 5;

// Greets the client, and returns the HOST:PORT that it asks for.
Result<std::string> ReadSocksRequest(BufferedSocket& client);

std::string SocksSuccess();
std::string SocksFailure(const Error& error);

}  // namespace capfence::broker
