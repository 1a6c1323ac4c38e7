// The lines that follow the report of a change that can take access away. Each function returns an
// empty string if there is nothing to say.
#pragma once

#include <string>

#include "protocol/common.h"

namespace capfence::cli {

// The processes that the change has paused.
std::string CommitText(const protocol::Committed& reply);

// The same, and which hosts of a fleet have committed it.
std::string CommitText(const protocol::FleetCommitted& reply);

}  // namespace capfence::cli
