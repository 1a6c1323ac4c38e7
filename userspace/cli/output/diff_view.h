#pragma once

#include <string>

#include "client/call.h"
#include "protocol/policy.h"

namespace capfence::cli {

// What `policy diff` prints.
std::string DiffText(const Reply<protocol::Diff>& diff);

}  // namespace capfence::cli
