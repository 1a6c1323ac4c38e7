// What a sandbox can have on the host besides its entries in the maps.
#pragma once

#include "controller/host/authorities.h"
#include "controller/host/networks.h"
#include "controller/host/process_watcher.h"
#include "controller/host/scratch.h"
#include "kernel/cgroups.h"

namespace capfence {

struct HostResources {
  ScratchFolders scratch;
  Networks networks;
  Cgroups cgroups;
  ProcessWatcher processes;
  Authorities authorities;
};

}  // namespace capfence
