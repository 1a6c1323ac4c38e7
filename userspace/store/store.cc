#include "store/store.h"

#include <sys/statvfs.h>

#include <algorithm>

#include "store/facts.h"
#include "store/high_water.h"
#include "store/rows.h"

namespace capfence {
namespace {

// The fence and sandbox id that are synced to disk run this far ahead of the real ones, so only one
// commit in this many needs a sync.
constexpr uint64_t kMarkStride = 1000;
constexpr uint64_t kPageBytes = 4096;  // SQLite's default.
// The reserve has room to spare, so a few small commits can go by before the size is measured
// again.
constexpr size_t kRowsBetweenChecks = 16;

// SQLite needs a little room just to open its journal, and a migration needs more. Without them
// there would be no daemon, and so no way to revoke.
Result<Database> OpenDatabase(const std::string& path, Reserve& reserve) {
  const auto open = [&]() -> Result<Database> {
    CF_ASSIGN(Database database, Database::Open(path));
    CF_TRY(database.Migrate(StoreMigrations()));
    return database;
  };
  const auto is_full = [&] {
    struct statvfs disk{};
    return statvfs(path.c_str(), &disk) == 0 && disk.f_bavail < 64;
  };
  Result<Database> database = open();
  if (database || !is_full()) return database;
  for (size_t parts = 1; !database && reserve.Spend(parts); parts *= 2) database = open();
  return database;
}

}  // namespace

Result<Store> Store::Open(const std::string& path, const std::string& spare_mark) {
  CF_ASSIGN(Reserve reserve, Reserve::Open(path + "-reserve"));
  CF_ASSIGN(Database database, OpenDatabase(path, reserve));
  Store store(std::move(database), std::move(reserve));
  store.mark_paths_ = {path.substr(0, path.rfind('/') + 1) + "high-water"};
  if (!spare_mark.empty()) store.mark_paths_.push_back(spare_mark);
  CF_TRY(store.ReadMeta());
  CF_TRY(store.Measure());
  std::ignore = KeepJournalRoom(path, store.bytes_);  // The disk may be full already.
  const auto read = [&](Row& row) {
    const CapabilityId id = row.Number("id");
    store.positions_[id] = store.last_position_ = row.Number("position");
  };
  CF_TRY(store.database_.Read("SELECT id, position FROM capabilities ORDER BY position", {}, read));
  return store;
}

Result<> Store::ReadMeta() {
  CF_TRY(database_.Read("SELECT * FROM meta", {}, [&](Row& row) {
    meta_ = {row.Number("store_id"),   row.Number("fence"),           row.Number("next_sandbox_id"),
             row.Number("fence_mark"), row.Number("sandbox_id_mark"), row.Number("planned_fence")};
  }));
  if (meta_.store_id == 0) return database_.Damaged("it has no id");
  return {};
}

Result<Snapshot> Store::Load() {
  Snapshot snapshot{meta_.fence, meta_.next_sandbox_id};
  if (const Result<> read = ReadRows(database_, snapshot); !read) {
    if (read.error().code == Code::kSystem) return Failure(read.error());
    // A scope or a policy that does not parse is no fault of whoever started the daemon.
    return database_.Damaged(read.error().detail);
  }
  if (snapshot.epochs.empty()) return database_.Damaged("it has no epoch");
  return snapshot;
}

Result<Keyring> Store::LoadKeys() {
  Keyring keys;
  bool found = false;
  const auto read = [&](Row& row) {
    keys.Add(static_cast<uint32_t>(row.Number("id")), row.Bytes("secret"));
    found = true;
  };
  CF_TRY(database_.Read("SELECT * FROM keys WHERE length(secret) = ?", {Keyring::kKeyBytes}, read));
  if (!found) return database_.Damaged("it has no key");
  return keys;
}

Result<> Store::Record(const Change& change) {
  if (!change.only_restricts) CF_TRY(FillReserve());
  const uint64_t known = last_position_;
  for (const Capability& minted : change.minted) positions_.emplace(minted.id, ++last_position_);
  Result<> written = Write(change, change.fence);
  if (written) return written;
  for (const Capability& minted : change.minted) {
    if (positions_.at(minted.id) > known) positions_.erase(minted.id);
  }
  return written;
}

Result<> Store::RecordUrgent(const Change& change) { return Write(change, meta_.planned_fence); }

Result<> Store::Renumber(Fence fence) {
  Meta meta = meta_;
  meta.planned_fence = fence;
  meta.fence = fence == kUnnumbered ? meta_.planned_fence - 1 : std::max(meta.fence, fence);
  return RetryWithReserve([&] {
    return Transact(meta, false,
                    [&] { return RenumberRows(database_, meta_.planned_fence, fence); });
  });
}

Result<> Store::FillReserve() {
  if (rows_unmeasured_ >= kRowsBetweenChecks) CF_TRY(Measure());
  CF_TRY(reserve_.Fill(bytes_));
  return KeepJournalRoom(database_.path(), bytes_);
}

Result<> Store::Measure() {
  rows_unmeasured_ = 0;
  return database_.Read("PRAGMA page_count", {},
                        [&](Row& row) { bytes_ = row.Number("page_count") * kPageBytes; });
}

Result<> Store::Write(const Change& change, Fence planned_fence) {
  rows_unmeasured_ += change.published ? kRowsBetweenChecks : 1 + change.minted.size();
  Meta meta = meta_;
  meta.fence = std::max(meta.fence, change.fence);
  meta.planned_fence = planned_fence;
  for (const Sandbox& sandbox : change.sandboxes) {
    meta.next_sandbox_id = std::max(meta.next_sandbox_id, sandbox.id + 1);
  }
  // Sandboxes end with the machine, so only what outlives them has to survive a power loss.
  const auto write = [&] {
    return Transact(meta, OutlivesReboot(change) || change.first_binding,
                    [&] { return WriteRows(database_, change, positions_); });
  };
  return change.only_restricts ? RetryWithReserve(write) : write();
}

Result<> Store::RetryWithReserve(const std::function<Result<>()>& write) {
  Result<> written = write();
  if (written) return written;
  // Whatever filled the disk may also take each part of the reserve as we free it. So this also
  // checkpoints, which lets SQLite's journal start again in the room that it has.
  if (reserve_.IsFull()) reserve_.Spend();
  size_t parts = 1;
  do {
    std::ignore = database_.RunScript("PRAGMA wal_checkpoint(RESTART)");
    written = write();
  } while (!written && reserve_.Spend(std::exchange(parts, 2 * parts)));
  return written;
}

Result<Event> Store::LastEvent() {
  Event event;
  CF_TRY(database_.Read("SELECT event_fence, event_name, event_facts FROM meta", {}, [&](Row& row) {
    event = {.name = row.Bytes("event_name"),
             .fence = row.Number("event_fence"),
             .facts = DecodeFacts(row.Bytes("event_facts"))};
  }));
  return event;
}

Result<std::optional<IdempotencyRecord>> Store::FindIdempotencyRecord(std::string_view key,
                                                                      BootTime now) {
  std::optional<IdempotencyRecord> record;
  const auto read = [&](Row& row) {
    record = IdempotencyRecord{.key = std::string(key), .reply = row.Bytes("reply")};
    row.Bytes("request").copy(record->request.data(), record->request.size());
  };
  CF_TRY(database_.Read("SELECT request, reply FROM receipts WHERE key = ? AND expires > ?",
                        {Blob{key}, now}, read));
  return record;
}

Result<> Store::ListIdempotencyKeys(const std::function<void(const std::string&)>& visit) {
  return database_.Read("SELECT key FROM receipts", {}, [&](Row& row) { visit(row.Bytes("key")); });
}

Result<> Store::DropIdempotencyRecord(std::string_view key) {
  return database_.Run("DELETE FROM receipts WHERE key = ?", {Blob{key}});
}

Result<> Store::DropExpiredIdempotencyRecords(BootTime now) {
  return database_.Run("DELETE FROM receipts WHERE expires <= ?", {now});
}

Result<> Store::Forget(std::span<const SandboxId> sandboxes,
                       std::span<const CapabilityId> capabilities) {
  const auto remove = [&]() -> Result<> {
    for (const SandboxId id : sandboxes) {
      CF_TRY(database_.Run("DELETE FROM sandboxes WHERE id = ?", {id}));
      CF_TRY(database_.Run("DELETE FROM requests WHERE sandbox = ?", {id}));
    }
    for (const CapabilityId id : capabilities) {
      CF_TRY(database_.Run("DELETE FROM capabilities WHERE position = ?", {positions_.at(id)}));
    }
    return {};
  };
  CF_TRY(database_.Transact(Database::Durability::kCrash, remove));
  for (const CapabilityId id : capabilities) positions_.erase(id);
  return {};
}

Result<std::string> Store::LastPinFolder() {
  CF_ASSIGN(const auto folders, database_.Select("folder", "SELECT folder FROM pins"));
  return folders.empty() ? "" : folders.back();
}

Result<> Store::SetPinFolder(const std::string& folder) {
  return database_.Run("REPLACE INTO pins (rowid, folder) VALUES (1, ?)", {Blob{folder}});
}

Result<std::map<std::string, uint32_t>> Store::ListScratchFolders() {
  std::map<std::string, uint32_t> owners;
  CF_TRY(database_.Read(
      "SELECT scratch, owner FROM sandboxes WHERE length(scratch) > 0 AND parent = 0", {},
      [&](Row& row) {
        owners[row.Bytes("scratch")] = static_cast<uint32_t>(row.Number("owner"));
      }));
  return owners;
}

// A mark from another store is used only if this store is new, and so replaces one that was
// removed.
Result<std::vector<Fact>> Store::StartAfresh() {
  std::vector<Fact> raised;
  for (const std::string& path : mark_paths_) {
    CF_ASSIGN(const std::optional<HighWater> mark, ReadHighWater(path));
    const bool replaces = meta_.fence == 0 && path == mark_paths_.front();
    if (!mark || (mark->store_id != id() && !replaces)) continue;
    CF_TRY(database_.Transact(Database::Durability::kCrash, [&] {
      return RaiseTo(database_, *mark).map([&](const auto& facts) { Extend(raised, facts); });
    }));
  }
  CF_TRY(ReadMeta());
  Meta meta = meta_;
  meta.fence = meta.planned_fence =
      meta.fence_mark + (meta.fence_mark != 0 ? kMostUnrecorded : 0) + 1;
  meta.next_sandbox_id = meta.sandbox_id_mark + 1;
  const auto drop = [&]() -> Result<> {
    CF_TRY(database_.RunScript(
        "DELETE FROM capabilities; DELETE FROM sandboxes; DELETE FROM requests; "
        "DELETE FROM receipts WHERE NOT outlives_reboot"));
    // The boot clock may have started again, so the idempotency records get a new hour.
    return database_.Run("UPDATE receipts SET expires = ?", {BootNow() + kIdempotencyLifetime});
  };
  CF_TRY(Transact(meta, true, drop));
  positions_.clear();
  return raised;
}

Result<> Store::KeepFiles() {
  CF_TRY(database_.Reattach());
  if (reserve_.IsDetached()) {
    CF_ASSIGN(reserve_, Reserve::Open(reserve_.path()));
  }
  const auto is_gone = [](const std::string& path) { return IdOfFile(path) == FileId(); };
  return marks_due_ || std::ranges::any_of(mark_paths_, is_gone) ? WriteMarks() : Result<>();
}

Result<> Store::WriteMarks() {
  marks_due_ = true;
  CF_ASSIGN(const HighWater mark, MeasureHighWater(database_));
  for (const std::string& path : mark_paths_) CF_TRY(WriteHighWater(path, mark));
  marks_due_ = false;
  return {};
}

Result<> Store::Transact(Meta meta, bool must_sync, const std::function<Result<>()>& body) {
  if (meta.fence > meta.fence_mark || meta.next_sandbox_id > meta.sandbox_id_mark) {
    meta.fence_mark = meta.fence + kMarkStride;
    meta.sandbox_id_mark = meta.next_sandbox_id + kMarkStride;
    must_sync = true;
  }
  using enum Database::Durability;
  const auto write = [&]() -> Result<> {
    CF_TRY(body());
    return database_.Run(
        "UPDATE meta SET fence = ?, next_sandbox_id = ?, fence_mark = ?, sandbox_id_mark = ?, "
        "planned_fence = ?",
        {meta.fence, meta.next_sandbox_id, meta.fence_mark, meta.sandbox_id_mark,
         meta.planned_fence});
  };
  CF_TRY(database_.Transact(must_sync ? kPowerLoss : kCrash, write));
  meta_ = meta;
  if (must_sync) std::ignore = WriteMarks();  // If it fails, KeepFiles tries again and says why.
  return {};
}

}  // namespace capfence
