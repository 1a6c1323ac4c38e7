#pragma once

#include "kernel/programs.h"

namespace capfence {

// Removes the System V objects that destroyed sandboxes have made, which would otherwise stay until
// a reboot.
void RemoveOrphanedIpc(const Programs& programs);

}  // namespace capfence
