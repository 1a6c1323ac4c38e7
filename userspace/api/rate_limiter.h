// Keeps each agent, and each family of them, to its share of the daemon's main thread. Any
// thread may call it.
#pragma once

#include <capfence/verdict.h>

#include <mutex>
#include <unordered_map>

#include "api/http.h"
#include "base/clock.h"

namespace capfence {

class RateLimiter {
 public:
  explicit RateLimiter(cf_rate rate) : rate_(rate) {}

  // Fails with `rate_limited`.
  Result<> CheckRate(const Peer& peer, BootTime now);
  // A request counts once, or once for each millisecond that it took or 8 KiB that it leaves.
  void Charge(const HttpRequest& request, BootTime start, BootTime end, size_t kept_bytes);
  // A reply to an Idempotency-Key takes room in the store for an hour. Fails with `limit`.
  Result<> CheckIdempotencyQuota(const Peer& peer, BootTime now);

 private:
  using DueTimes = std::unordered_map<uint64_t, __u64>;

  std::mutex mutex_;
  cf_rate rate_;
  DueTimes sandboxes_, families_, idempotency_keys_;
  BootTime next_sweep_ = 0;
};

}  // namespace capfence
