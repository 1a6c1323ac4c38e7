#pragma once

#include "api/router.h"
#include "controller/startup.h"
#include "daemon/folders.h"
#include "daemon/options.h"

namespace capfence {

// Serves requests and does the background work, until SIGTERM or SIGINT. `metrics` is the listener
// of --metrics-listen, if there is one.
Result<> RunLoop(ControlPlane& plane, Backend& backend, Folders& folders, Fd metrics,
                 const DaemonOptions& options);

}  // namespace capfence
