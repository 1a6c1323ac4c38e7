// The addresses of this host's network interfaces.
#pragma once

#include "base/clock.h"
#include "policy/scope_set.h"

namespace capfence {

class OwnAddresses {
 public:
  // At most a second old, since a host may have thousands of interfaces. If they can't be listed,
  // every address counts as one.
  const ScopeSet& Get();

 private:
  ScopeSet addresses_;
  BootTime good_until_ = 0;
};

}  // namespace capfence
