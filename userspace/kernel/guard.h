#pragma once

#include <string>
#include <vector>

#include "kernel/maps.h"

namespace capfence {

// What becomes of the folders that an earlier daemon guarded.
enum class Earlier : uint8_t { kKept, kDropped };

// Has the hooks keep every sandbox out of `folders`, which are resolved, and from moving any
// directory above them. Also tells them which mount namespace is the host's.
Result<> GuardFolders(const Programs& programs, cf_config& config,
                      const std::vector<std::string>& folders, Earlier earlier);

}  // namespace capfence
