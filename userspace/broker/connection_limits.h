// Counts the proxy's connections against its limits. Any thread may call it.
#pragma once

#include <map>
#include <mutex>

#include "base/error.h"
#include "broker/protocol.h"

namespace capfence::broker {

class ConnectionLimits {
 public:
  // Fails with `limit`, and names the one that was met.
  Result<> Acquire(const AcceptedConnection& accepted);
  void Release(const AcceptedConnection& accepted);

 private:
  std::mutex mutex_;
  std::map<uint64_t, size_t> sandboxes_;
  std::map<uint64_t, size_t> families_;
  size_t all_ = 0;
};

}  // namespace capfence::broker
