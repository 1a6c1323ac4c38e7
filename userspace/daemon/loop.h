#pragma once

#include "api/router.h"

namespace capfence {

struct Listeners {
  Fd admin;
  Fd agent;
  Fd metrics;  // If there is one.
};

// Serves requests, moves denials and tidies up, on this thread, until SIGTERM or SIGINT.
void RunLoop(Backend& backend, Listeners listeners, size_t max_request_bytes);

}  // namespace capfence
