// Which Idempotency-Keys may have a receipt, for a thread that must not wait for the store. Use it
// under the graph's mutex.
#pragma once

#include <set>
#include <string_view>

#include "store/store.h"

namespace capfence {

class IdempotencyKeys {
 public:
  using Hashes = std::set<size_t>;

  void Add(std::string_view key) { newer_.insert(HashOf(key)); }
  void SetCurrent(std::string_view key) { current_ = HashOf(key); }  // Of the request being served.
  bool MayHave(std::string_view key) const {
    const size_t hash = HashOf(key);
    return hash == current_ || newer_.contains(hash) || older_.contains(hash);
  }
  // Returns those whose receipts have expired, to be freed outside the mutex.
  Hashes Age(BootTime now) {
    if (now < aged_at_ + Store::kIdempotencyLifetime) return {};
    aged_at_ = now;
    return std::exchange(older_, std::exchange(newer_, {}));
  }

 private:
  static size_t HashOf(std::string_view key) { return std::hash<std::string_view>()(key); }

  Hashes newer_, older_;
  size_t current_ = 0;
  BootTime aged_at_ = BootNow();
};

}  // namespace capfence
