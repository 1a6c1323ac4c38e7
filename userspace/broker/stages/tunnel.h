// Copies bytes both ways between a session's client and its server, under the session's guard.
#pragma once

#include "broker/session.h"

namespace capfence::broker {

// It is given what was read, and gives what to send on. If it fails, the session is cut.
using Filter = std::function<Result<std::string_view>(std::string_view)>;

// Returns once both have ended. A filter may be empty.
Task<> Tunnel(Session& session, Filter outward, Filter inward);

}  // namespace capfence::broker
