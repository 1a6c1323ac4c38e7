#pragma once

#include <capfence/maps.h>

#include <string>

#include "kernel/programs.h"

namespace capfence {

// Finds the kernel's sequence counters for renames and for mounts, checks that each really moves,
// and gives the hooks their addresses. Without them no task caches a verdict on a file. It makes
// and removes a name in `pin_dir`.
Result<> FindSequences(const Programs& programs, cf_config& config, const std::string& pin_dir);

}  // namespace capfence
