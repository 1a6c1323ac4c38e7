// The last stage, for HTTP/2: gives each of the client's streams one to the server.
#pragma once

#include "broker/stages/authorise.h"

namespace capfence::broker {

// The session has its server, or else `failure` says why not, and that is each request's reply.
Task<> ForwardHttp2(Session& session, Site site, std::optional<Error> failure);

}  // namespace capfence::broker
