// A launcher's part in private networks and the proxy.
#pragma once

#include "base/error.h"
#include "protocol/launch.h"

namespace capfence::launch {

// Joins the sandbox's network namespace and sets the proxy variables, if the ticket has them.
Result<> SetUpNetwork(const protocol::LaunchTicket& ticket);

}  // namespace capfence::launch
