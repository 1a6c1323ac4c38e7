#include "controller/idempotency.h"

#include <spdlog/spdlog.h>

namespace capfence {

Result<> IdempotencyLog::Load() {
  return state_.store.ListIdempotencyKeys([&](const std::string& key) { NoteKey(key); });
}

void IdempotencyLog::Keep(const IdempotencyRecord& record) {
  {
    const std::lock_guard lock(state_.graph.mutex());
    NoteKey(record.key);
  }
  const Result<> kept = state_.store.KeepIdempotencyRecord(record);
  if (!kept) spdlog::warn("{}", kept.error().detail);
}

void IdempotencyLog::DropExpired() {
  constexpr BootTime kMinute = 60 * kSecond;
  const BootTime now = BootNow();
  if (now < next_drop_) return;
  next_drop_ = now + kMinute;
  const Result<> dropped = state_.store.DropExpiredIdempotencyRecords(now);
  if (!dropped) spdlog::warn("{}", dropped.error().detail);

  if (now < newer_since_ + Store::kIdempotencyLifetime) return;
  newer_since_ = now;
  std::set<size_t> expired;  // It is freed outside the mutex.
  const std::lock_guard lock(state_.graph.mutex());
  expired = std::exchange(older_, std::exchange(newer_, {}));
}

bool IdempotencyLog::MayHave(std::string_view key) const {
  const size_t hash = HashOf(key);
  return hash == serving_ || newer_.contains(hash) || older_.contains(hash);
}

}  // namespace capfence
