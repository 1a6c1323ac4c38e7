// Works out which addresses are a guest's, the host's and on their link, for a tap's entry.
#pragma once

#include <capfence/taps.h>

#include "graph/model.h"
#include "kernel/netlink.h"

namespace capfence {

// It sets the MAC and the ranges. On a bridge, where routes can't tell one guest from another, it
// fails unless the binding gives both.
Result<cf_tap> DescribeTap(Netlink& netlink, const NetworkDevice& device, const Tap& tap);

}  // namespace capfence
