// A server of the Model Context Protocol: one JSON-RPC message on each line of standard input and
// output. It has only the rights of the process that it runs in.
#pragma once

#include "cli/command.h"

namespace capfence::cli {

// Returns once standard input has ended.
Result<Report> ServeMcp(const Context& context);

}  // namespace capfence::cli
