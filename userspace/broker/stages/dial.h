// Connects to a site's server: directly, or through the upstream proxy.
#pragma once

#include <boost/asio/ip/address.hpp>

#include "broker/stages/authorise.h"

namespace capfence::broker {

// What the connection is for. An upstream proxy may take plain HTTP only as requests of its own.
enum class Traffic : uint8_t { kAny, kPlainRequests };

// Sets the session's server. A name leads only to the addresses that the daemon allows.
Task<> Dial(Session& session, const Site& site, Traffic traffic = Traffic::kAny);

// The same, and then starts TLS, offering `applications`. It uses the session's server if there is
// one.
Task<> DialWithTls(Session& session, const Site& site, std::vector<std::string> applications);

asio::ip::address IpOf(const NetScope& address);

}  // namespace capfence::broker
