// The first stage: finds out where a client wants to go. The hooks have said so for a connection
// that they steered. A client of the proxy says so itself, in HTTP or in SOCKS5.
#pragma once

#include "broker/session.h"

namespace capfence::broker {

// If either fails, the session is to be cut.
Task<> Accept(Session& session, Connection connection);
// Only tells the client why it is not served, in the protocol that it speaks.
Task<> Refuse(Session& session, Connection connection, Error error);

}  // namespace capfence::broker
