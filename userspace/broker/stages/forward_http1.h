// The last stage, for HTTP/1: reads a client's requests one after another, for exchange.h.
#pragma once

#include "broker/stages/authorise.h"

namespace capfence::broker {

// For a connection to one site. The session may have its server already, or else `failure` may say
// why it has none.
Task<> ForwardHttp1(Session& session, Site site, std::optional<Error> failure = std::nullopt);

// For a client of the proxy, whose requests each name their site. If one is CONNECT, this stops
// there and gives its target.
Task<std::optional<std::string>> ForwardProxyRequests(Session& session);

}  // namespace capfence::broker
