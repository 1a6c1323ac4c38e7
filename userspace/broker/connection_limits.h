// Counts a broker's connections, or its look-ups, against their limits.
#pragma once

#include <map>

#include "base/error.h"
#include "broker/protocol.h"

namespace capfence::broker {

class ConnectionLimits {
 public:
  // Fails with `limit`, and names the one that was met.
  Result<> Acquire(const Caller& caller);
  void Release(const Caller& caller);

 private:
  std::map<uint64_t, size_t> sandboxes_;
  std::map<uint64_t, size_t> families_;
  size_t all_ = 0;
};

}  // namespace capfence::broker
