// The state store. A commit is recorded here before the kernel sees any of it.
#pragma once

#include <span>
#include <string>

#include "graph/graph.h"
#include "graph/token.h"
#include "store/database.h"
#include "store/reserve.h"
#include "store/rows.h"

namespace capfence {

class Store {
 public:
  // A new store gets a key and epoch 1.
  static Result<Store> Open(const std::string& path);

  static constexpr BootTime kReceiptLifetime = BootTime{3600} * 1'000'000'000;

  // Random, so that pinned maps can tell which store they mirror.
  uint64_t id() const { return meta_.store_id; }

  Result<Snapshot> Load();
  Result<Keyring> LoadKeys();

  // On a full disk, only a change that restricts is recorded.
  Result<> Record(const Change& change);
  // The fence, event and facts of the latest commit.
  Result<Change> LastEvent();

  Result<std::optional<Receipt>> FindReceipt(std::string_view key, BootTime now);
  Result<> KeepReceipt(const Receipt& receipt) { return WriteReceipt(database_, receipt, false); }
  Result<> DropExpiredReceipts(BootTime now);

  Result<> Forget(std::span<const SandboxId> sandboxes, std::span<const CapabilityId> capabilities);

  Result<std::string> LastPinFolder();  // Empty if there was none.
  Result<> SetPinFolder(const std::string& folder);
  Result<std::vector<std::string>> ListScratchFolders();

  // For when the kernel has lost its maps, as in a reboot. Drops every sandbox, and skips the
  // fence values and ids that a power loss may have left unrecorded.
  Result<> StartAfresh();

 private:
  struct Meta {
    uint64_t store_id = 0;
    Fence fence = 0;
    SandboxId next_sandbox_id = 1;
    Fence fence_mark = 0;
    SandboxId sandbox_id_mark = 0;
  };

  Store(Database database, Reserve reserve)
      : database_(std::move(database)), reserve_(std::move(reserve)) {}
  Result<> ReadMeta();
  Result<> ReadPositions();
  Result<> FillReserve(const Change& change);
  Result<> Write(const Change& change);
  // Runs `body` and writes `meta` in one transaction, and adopts `meta` if that succeeds.
  Result<> Transact(Meta meta, bool must_sync, const std::function<Result<>()>& body);

  Database database_;
  Reserve reserve_;
  Meta meta_;
  Positions positions_;
  uint64_t last_position_ = 0;
  uint64_t bytes_ = 0;
  size_t rows_unmeasured_ = 0;
};

}  // namespace capfence
