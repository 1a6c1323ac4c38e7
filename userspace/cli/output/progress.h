#pragma once

#include <capfence/v1/client.h>

#include "cli/parser.h"

namespace capfence::cli {

// Shows on `fd`, if that is a terminal, that a request is taking long, and then clears the line.
v1::Options::Observer ShowProgress(int fd, Command command);

}  // namespace capfence::cli
