// Tells the hooks what they can't find out about the host by themselves.
#pragma once

#include <string>
#include <vector>

#include "kernel/maps.h"

namespace capfence {

// What becomes of the folders that an earlier daemon guarded.
enum class Earlier : uint8_t { kKept, kDropped };

// Has the hooks keep every sandbox out of `folders`, which are resolved, and from moving any
// directory above them. Also tells them which mount namespace is the host's. Any sandbox may read
// what is in `public_folder`, unless that is empty.
Result<> GuardFolders(const Programs& programs, cf_config& config,
                      const std::vector<std::string>& folders, const std::string& public_folder,
                      Earlier earlier);

// Finds the kernel's sequence counters for renames and for mounts, checks that each really moves,
// and gives the hooks their addresses. Without them no task caches a verdict on a file. It makes
// and removes a name in `pin_dir`.
Result<> FindSequences(const Programs& programs, cf_config& config, const std::string& pin_dir);

}  // namespace capfence
