// Reads the `classes` and `groups` of a policy file.
#pragma once

#include "base/error.h"
#include "policy/document.h"
#include "policy/policy.h"
#include "policy/reader.h"

namespace capfence {

// Fills `base` and `groups` from the top-level table.
Result<> ReadCeilings(Reader& reader, const Item& root, Policy& policy);

}  // namespace capfence
