// Reads the grants of a request that makes a sandbox, or that adds to one.
#pragma once

#include <optional>

#include "controller/services/trees.h"
#include "protocol/sandboxes.h"

namespace capfence {

Result<std::optional<ProtectedPaths>> ReadTreeSearch(const protocol::TreeSearch& search);

// Adds to `grants`, and returns the trees of read_only and read_write.
Result<Trees> ReadGrants(const Limits& limits, const protocol::Grants& request, GrantSet& grants);

}  // namespace capfence
