// The fleet's series. docs/operate/metrics.md lists them.
#pragma once

#include "fleet/fleet.h"

namespace prometheus {
class Registry;
}

namespace capfence::fleet {

void AddMetrics(const Overview& overview, prometheus::Registry& registry);

}  // namespace capfence::fleet
