// Passes one HTTP/1 request on, and its reply back. Each message is parsed and written anew, so the
// server finds the same request that was judged.
#pragma once

#include "broker/stages/authorise.h"

namespace capfence::broker {

enum class ClientKind : uint8_t { kOfProxy, kOfSite };

// `request` has its head, and `host` is the authority that it names. Gives whether the client's
// connection goes on. If it fails, the client has been sent no reply.
Task<bool> ForwardRequest(Session& session, Site& site, MessageReader& request, std::string host,
                          ClientKind kind, bool is_first);

}  // namespace capfence::broker
