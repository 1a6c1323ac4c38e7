// One client of the proxy, from its first byte to its last.
#pragma once

#include "base/fd.h"
#include "broker/daemon_channel.h"

namespace capfence::broker {

void ServeStream(DaemonChannel& daemon, const AcceptedConnection& accepted, const Fd& client);

}  // namespace capfence::broker
