#pragma once

#include "api/router.h"
#include "daemon/options.h"

namespace capfence {

struct Listeners {
  Fd admin;
  Fd agent;
  Fd metrics;  // If there is one.
};

// Serves requests, moves denials and tidies up, on this thread, until SIGTERM or SIGINT.
Result<> RunLoop(Backend& backend, Listeners listeners, const DaemonOptions& options);

}  // namespace capfence
