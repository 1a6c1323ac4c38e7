// The replies to requests that had an Idempotency-Key.
#pragma once

#include <set>
#include <string_view>

#include "controller/state.h"

namespace capfence {

// The commit that such a request makes stores its reply, in the same transaction.
struct IdempotentRequest {
  std::string key;
  Digest digest{};
  std::function<std::string(const Change&)> render;  // Called before the change is applied.

  IdempotencyRecord RecordOf(std::string reply) const {
    return {key, digest, std::move(reply), BootNow() + Store::kIdempotencyLifetime};
  }
};

// Who asks a service for a change.
struct Requester {
  Principal actor;
  std::optional<IdempotentRequest> idempotency;
};

class IdempotencyLog {
 public:
  explicit IdempotencyLog(State& state) : state_(state) {}

  Result<> Load();
  Result<std::optional<IdempotencyRecord>> Find(std::string_view key) {
    return state_.store.FindIdempotencyRecord(key, BootNow());
  }
  // For a reply that is complete only after its commit, or that has no commit on this host.
  void Keep(const IdempotencyRecord& record);
  void DropExpired();

  // A thread that commits a restriction must not wait for the store, so the hashes of the keys are
  // in memory too. Call these three under the graph's mutex.
  void NoteKey(std::string_view key) { newer_.insert(HashOf(key)); }
  void NoteServing(std::string_view key) { serving_ = HashOf(key); }  // By the main thread, now.
  bool MayHave(std::string_view key) const;

 private:
  static size_t HashOf(std::string_view key) { return std::hash<std::string_view>()(key); }

  State& state_;
  std::set<size_t> newer_, older_;  // Each holds the keys of one lifetime.
  size_t serving_ = 0;
  BootTime newer_since_ = BootNow();
  BootTime next_drop_ = 0;
};

}  // namespace capfence
