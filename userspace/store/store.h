// The state store. A commit is recorded here before the kernel sees any of it, unless it is urgent.
#pragma once

#include <span>
#include <string>

#include "graph/events.h"
#include "graph/graph.h"
#include "graph/token.h"
#include "store/database.h"
#include "store/reserve.h"
#include "store/rows.h"

namespace capfence {

class Store {
 public:
  // A new store gets a key and epoch 1.
  // Its high-water mark is kept beside it, and at `spare_mark` unless that is empty.
  static Result<Store> Open(const std::string& path, const std::string& spare_mark = "");

  // How many commits the kernel can have that the store lacks.
  static constexpr uint64_t kMostUnrecorded = 8192;

  static constexpr BootTime kIdempotencyLifetime = 3600 * kSecond;

  // Random, so that pinned maps can tell which store they mirror.
  uint64_t id() const { return meta_.store_id; }

  Result<Snapshot> Load();
  Result<Epoch> LoadEpoch(EpochNumber number) { return ReadEpoch(database_, number); }
  Result<Keyring> LoadKeys();

  // On a full disk, only a change that restricts is recorded.
  Result<> Record(const Change& change);
  // For a restriction that is in the kernel already.
  Result<> RecordUrgent(const Change& change);
  // The number of the latest commit that Record took, and that of the latest commit of any kind.
  Fence planned_fence() const { return meta_.planned_fence; }
  Fence fence() const { return meta_.fence; }
  // Gives the commit at planned_fence a later number, because restrictions have overtaken it.
  // kUnnumbered marks it as waiting for one.
  static constexpr Fence kUnnumbered = Fence{1} << 62;
  Result<> Renumber(Fence fence);
  // The audit event of the latest commit, without its time.
  Result<Event> LastEvent();

  Result<std::optional<IdempotencyRecord>> FindIdempotencyRecord(std::string_view key,
                                                                 BootTime now);
  Result<> KeepIdempotencyRecord(const IdempotencyRecord& record) {
    return WriteIdempotencyRecord(database_, record, false);
  }
  Result<> ListIdempotencyKeys(const std::function<void(const std::string&)>& visit);
  Result<> DropIdempotencyRecord(std::string_view key);
  Result<> DropExpiredIdempotencyRecords(BootTime now);

  Result<> Forget(std::span<const SandboxId> sandboxes, std::span<const CapabilityId> capabilities);

  Result<std::string> LastPinFolder();  // Empty if there was none.
  Result<> SetPinFolder(const std::string& folder);
  Result<std::map<std::string, uint32_t>> ListScratchFolders();  // With their owners.

  // For when the kernel has lost its maps, as in a reboot. Drops every sandbox, and skips the fence
  // values and ids that a power loss may have left unrecorded. First it brings the store up to its
  // high-water mark, and it returns what that changed, for the audit log.
  Result<std::vector<Fact>> StartAfresh();

  bool IsDetached() const { return database_.IsDetached(); }
  // Makes again whichever of its files were removed, and writes the mark if that is due.
  Result<> KeepFiles();

 private:
  struct Meta {
    uint64_t store_id = 0;
    Fence fence = 0;
    SandboxId next_sandbox_id = 1;
    Fence fence_mark = 0;
    SandboxId sandbox_id_mark = 0;
    Fence planned_fence = 0;
  };

  Store(Database database, Reserve reserve)
      : database_(std::move(database)), reserve_(std::move(reserve)) {}
  Result<> ReadMeta();
  Result<> FillReserve();
  Result<> Measure();
  Result<> Write(const Change& change, Fence planned_fence);
  // Tries `write` until it succeeds or the reserve is spent.
  Result<> RetryWithReserve(const std::function<Result<>()>& write);
  Result<> WriteMarks();
  // Runs `body` and writes `meta` in one transaction, and adopts `meta` if that succeeds.
  Result<> Transact(Meta meta, bool must_sync, const std::function<Result<>()>& body);

  Database database_;
  Reserve reserve_;
  std::vector<std::string> mark_paths_;
  bool marks_due_ = true;
  Meta meta_;
  Positions positions_;
  uint64_t last_position_ = 0;
  uint64_t bytes_ = 0;
  size_t rows_unmeasured_ = 0;
};

}  // namespace capfence
