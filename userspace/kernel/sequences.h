#pragma once

#include <capfence/maps.h>

#include <string>

#include "kernel/programs.h"

namespace capfence {

// Tells the hooks where the kernel counts renames and changes to mounts, once it has seen each
// count move. Until then no task remembers a verdict on a file. It makes and removes a name in
// `pin_dir`.
Result<> FindSequences(const Programs& programs, cf_config& config, const std::string& pin_dir);

}  // namespace capfence
