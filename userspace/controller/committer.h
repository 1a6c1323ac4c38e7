// The single writer. Every change goes through Commit on the main thread, in the order that
// docs/internals/fence.md gives. A restriction can overtake that from another thread: see
// services/restrictions.h.
#pragma once

#include <atomic>

#include "controller/cleanup.h"
#include "controller/idempotency.h"
#include "controller/store_queue.h"

namespace capfence {

class Committer {
 public:
  Committer(State& state, Kernel& kernel, Reporter& reporter, DenialFeed& denials, Cleanup& cleanup,
            StoreQueue& writes, IdempotencyLog& idempotency)
      : state_(state),
        kernel_(kernel),
        reporter_(reporter),
        denials_(denials),
        cleanup_(cleanup),
        writes_(writes),
        idempotency_(idempotency) {}

  // Finishes and reports the commits that an earlier daemon was in the middle of.
  Result<> Recover();

  // Puts a planned change in force, or fails and changes nothing. There is one exception: if a
  // restriction overtook it and ended what it gives, it is committed but fails with `revoked`.
  Result<Change> Commit(Change change, const std::optional<IdempotentRequest>& request);

  // Takes in the restrictions that other threads have put in force. Call it before anything is
  // looked up or planned, and never between that and Commit. `serving` is the Idempotency-Key of
  // the request that comes next.
  void CatchUp(std::string_view serving = "");
  Fence recording() const { return recording_; }  // The one that it is at, or 0. For any thread.

  // `gate` sees each planned change, and can refuse it.
  void SetGate(std::function<Result<>(const Change&)> gate) { gate_ = std::move(gate); }

 private:
  Result<> Prepare(const Change& change, size_t touched);
  Result<> MakeRoom(const Change& change, size_t touched);
  void PutInForce(Change& change, const std::vector<SandboxId>& touched);
  Result<Change> RefuseIfEnded(Change made);
  Change Replan(Journal::Entry& entry) const;
  Change RecordRestriction(Journal::Entry& entry);
  void ReleaseJournalOnceStored(uint64_t end);

  State& state_;
  Kernel& kernel_;
  Reporter& reporter_;
  DenialFeed& denials_;
  Cleanup& cleanup_;
  StoreQueue& writes_;
  IdempotencyLog& idempotency_;
  std::function<Result<>(const Change&)> gate_;
  std::atomic<Fence> recording_ = 0;
};

}  // namespace capfence
