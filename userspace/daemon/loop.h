#pragma once

#include "api/router.h"
#include "daemon/folders.h"
#include "daemon/options.h"

namespace capfence {

// Serves requests, moves denials and tidies up, until SIGTERM or SIGINT. `metrics` is a listener,
// if there is one.
Result<> RunLoop(Backend& backend, Folders& folders, Fd metrics, const DaemonOptions& options);

}  // namespace capfence
