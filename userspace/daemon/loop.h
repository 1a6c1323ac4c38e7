#pragma once

#include "audit/log.h"
#include "controller/controller.h"

namespace capfence {

// Serves requests, moves denials and tidies up, on this thread, until SIGTERM or SIGINT.
void RunLoop(Controller& controller, const AuditLog& log, Fd listener, size_t max_request_bytes);

}  // namespace capfence
