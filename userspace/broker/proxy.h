// The HTTP and SOCKS5 proxy: a thread for each stream, within limits.
#pragma once

#include "broker/daemon_channel.h"

namespace capfence::broker {

// Serves the connections that the daemon passes on, and returns when the daemon has gone.
void RunProxy(DaemonChannel& daemon);

}  // namespace capfence::broker
