#include "api/rate_limiter.h"

#include <algorithm>

namespace capfence {
namespace {

// The sandbox at the top is no part of its family's share, so it can always restrict the others.
bool SharesWithFamily(const Peer& peer) { return peer.Family() != peer.Caller(); }

}  // namespace

Result<> RateLimiter::CheckRate(const Peer& peer, BootTime now) {
  const std::lock_guard lock(mutex_);
  if (now >= next_sweep_) {
    next_sweep_ = now + 10 * kSecond;
    for (DueTimes* times : {&sandboxes_, &families_, &idempotency_keys_}) {
      std::erase_if(*times, [&](const auto& entry) { return entry.second <= now; });
    }
  }
  const BootTime due =
      std::max(sandboxes_[peer.Caller()], SharesWithFamily(peer) ? families_[peer.Family()] : 0);
  if (cf_rate_wait(rate_, due, now) == 0) return {};
  const uint64_t wait = cf_rate_wait(rate_, due, now) / kMillisecond + 1;
  return MakeFailure(Code::kRateLimited,
                     fmt::format("this {} asks too often: try again in {} ms",
                                 peer.user ? "user" : "sandbox", wait),
                     {{"retry_after_ms", wait}});
}

void RateLimiter::Charge(const HttpRequest& request, BootTime start, BootTime end,
                         size_t kept_bytes) {
  const std::lock_guard lock(mutex_);
  const Peer& peer = request.peer;
  const uint64_t blocks = kept_bytes / 8192;
  const BootTime cost = rate_.interval * std::max({(end - start) / kMillisecond, blocks, 1UL});
  if (request.idempotency_key)
    cf_rate_charge(&idempotency_keys_[peer.Family()], blocks * kSecond, start);
  cf_rate_charge(&sandboxes_[peer.Caller()], cost, start);
  if (SharesWithFamily(peer))
    cf_rate_charge(&families_[peer.Family()], cost / CF_FAMILY_SHARE, start);
}

Result<> RateLimiter::CheckIdempotencyQuota(const Peer& peer, BootTime now) {
  const std::lock_guard lock(mutex_);
  constexpr uint64_t kEachHour = 3600;
  __u64& due = idempotency_keys_[peer.Family()];
  if (due >= now + kEachHour * kSecond) {
    return Fail(Code::kLimit, "a family of sandboxes may use {} Idempotency-Keys in an hour",
                kEachHour);
  }
  cf_rate_charge(&due, kSecond, now);
  return {};
}

}  // namespace capfence
