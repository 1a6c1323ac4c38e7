#include "store/store.h"

#include <sys/statvfs.h>

#include <algorithm>

#include "base/text.h"
#include "policy/parser.h"
#include "store/facts.h"
#include "store/rows.h"

namespace capfence {
namespace {

// How far ahead the synced marks run: one sync in this many commits.
constexpr uint64_t kMarkStride = 1000;
constexpr uint64_t kPageBytes = 4096;  // SQLite's default.

// SQLite needs a little room just to open its journal.
Result<Database> OpenDatabase(const std::string& path, Reserve& reserve) {
  const auto open = [&] {
    return Database::Open(path).and_then([](Database&& database) -> Result<Database> {
      CF_TRY(database.Run("PRAGMA user_version"));
      return std::move(database);
    });
  };
  Result<Database> database = open();
  struct statvfs disk{};
  const bool full = !database && statvfs(path.c_str(), &disk) == 0 && disk.f_bavail < 64;
  return full && reserve.Spend() ? open() : std::move(database);
}

Result<> CheckIntact(Database& database) {
  return database.Run("PRAGMA quick_check(1)", {}, [&](Row& row) -> Result<> {
    const std::string finding = row.Bytes();
    if (finding == "ok") return {};
    return Fail(Code::kSystem, "the state store {} is damaged: {}", database.path(),
                Printable(finding));
  });
}

}  // namespace

Result<Store> Store::Open(const std::string& path) {
  CF_ASSIGN(Reserve reserve, Reserve::Open(path + "-reserve"));
  CF_ASSIGN(Database database, OpenDatabase(path, reserve));
  CF_TRY(CheckIntact(database));
  uint64_t version = 0;
  CF_TRY(database.Run("PRAGMA user_version", {}, [&](Row& row) -> Result<> {
    version = row.Number();
    return {};
  }));
  if (version > kSchemaVersion) {
    return Fail(Code::kSystem,
                "the state store {} has schema version {}, and this capfenced reads up to {}: "
                "run a newer one",
                path, version, kSchemaVersion);
  }
  Store store(std::move(database), std::move(reserve));
  if (version == 0) CF_TRY(store.Initialize());
  CF_TRY(store.ReadMeta());
  CF_TRY(store.ReadPositions());
  return store;
}

Result<> Store::Initialize() {
  Change first;
  first.published = std::make_shared<const Epoch>(Epoch{.number = 1,
                                                        .text = std::string(DefaultPolicyText()),
                                                        .published_at = FormatTime(BootNow())});
  return database_.Transact(Database::Durability::kPowerLoss, [&]() -> Result<> {
    CF_TRY(CreateTables(database_));
    CF_TRY(
        database_.Run("INSERT INTO meta VALUES (?, 0, 1, 0, 0, 0, '', x'')", {RandomNumber() | 1}));
    CF_TRY(
        database_.Run("INSERT INTO keys VALUES (1, ?)", {Blob{RandomBytes(Keyring::kKeyBytes)}}));
    return WriteRows(database_, first, {});
  });
}

Result<> Store::ReadMeta() {
  CF_TRY(database_.Run("SELECT * FROM meta", {}, [&](Row& row) -> Result<> {
    meta_ = {row.Number(), row.Number(), row.Number(), row.Number(), row.Number()};
    return {};
  }));
  if (meta_.store_id == 0) {
    return Fail(Code::kSystem, "the state store {} is damaged: it has no id", database_.path());
  }
  return {};
}

Result<> Store::ReadPositions() {
  return database_.Run("SELECT id, position FROM capabilities ORDER BY position", {},
                       [&](Row& row) -> Result<> {
                         const CapabilityId id = row.Number();
                         positions_[id] = last_position_ = row.Number();
                         return {};
                       });
}

Result<Snapshot> Store::Load() {
  Snapshot snapshot{meta_.fence, meta_.next_sandbox_id};
  if (const Result<> read = ReadRows(database_, snapshot); !read) {
    if (read.error().code == Code::kSystem) return Failure(read.error());
    // A scope or a policy that does not parse is no fault of whoever started the daemon.
    return Fail(Code::kSystem, "the state store {} is damaged: {}", database_.path(),
                read.error().detail);
  }
  if (snapshot.epochs.empty()) {
    return Fail(Code::kSystem, "the state store {} is damaged: it has no epoch", database_.path());
  }
  return snapshot;
}

Result<Keyring> Store::LoadKeys() {
  Keyring keys;
  bool found = false;
  CF_TRY(database_.Run("SELECT * FROM keys WHERE length(secret) = ?", {Keyring::kKeyBytes},
                       [&](Row& row) -> Result<> {
                         const auto id = static_cast<uint32_t>(row.Number());
                         keys.Add(id, row.Bytes());
                         found = true;
                         return {};
                       }));
  if (!found) {
    return Fail(Code::kSystem, "the state store {} is damaged: it has no key", database_.path());
  }
  return keys;
}

Result<> Store::Record(const Change& change) {
  if (!change.only_restricts) CF_TRY(FillReserve(change));
  const uint64_t known = last_position_;
  for (const Capability& minted : change.minted) positions_.emplace(minted.id, ++last_position_);
  Result<> written = Write(change);
  if (written) return written;
  for (const Capability& minted : change.minted) {
    if (positions_.at(minted.id) > known) positions_.erase(minted.id);
  }
  return written;
}

// The reserve has room to spare, so a few small commits can go by without a look at the size.
Result<> Store::FillReserve(const Change& change) {
  constexpr size_t kRowsBetweenLooks = 16;
  rows_unmeasured_ += 1 + change.minted.size();
  if (bytes_ == 0 || rows_unmeasured_ > kRowsBetweenLooks || change.published) {
    CF_TRY(database_.Run("PRAGMA page_count", {}, [&](Row& row) -> Result<> {
      bytes_ = row.Number() * kPageBytes;
      return {};
    }));
    rows_unmeasured_ = 0;
  }
  return reserve_.Fill(bytes_);
}

Result<> Store::Write(const Change& change) {
  Meta meta = meta_;
  meta.fence = change.fence;
  for (const Sandbox& sandbox : change.sandboxes) {
    meta.next_sandbox_id = std::max(meta.next_sandbox_id, sandbox.id + 1);
  }
  // Sandboxes end with the machine, so only what outlives them has to survive a power loss.
  const auto write = [&] {
    return Transact(meta, OutlivesReboot(change) || change.first_binding,
                    [&] { return WriteRows(database_, change, positions_); });
  };
  Result<> written = write();
  if (written || !change.only_restricts) return written;
  // Whatever filled the disk may take what is left of each part, so the parts must not be the only
  // way. A checkpoint lets the journal start again in the room that it has.
  if (reserve_.IsWhole()) reserve_.Spend();
  size_t parts = 1;
  do {
    std::ignore = database_.RunScript("PRAGMA wal_checkpoint(RESTART)");
    written = write();
  } while (!written && reserve_.Spend(std::exchange(parts, 2 * parts)));
  return written;
}

Result<Change> Store::LastEvent() {
  Change change;
  CF_TRY(database_.Run("SELECT event_fence, event_name, event_facts FROM meta", {},
                       [&](Row& row) -> Result<> {
                         change = {row.Number(), row.Bytes(), DecodeFacts(row.Bytes())};
                         return {};
                       }));
  return change;
}

Result<std::optional<Receipt>> Store::FindReceipt(std::string_view key, BootTime now) {
  std::optional<Receipt> receipt;
  CF_TRY(database_.Run("SELECT request, reply FROM receipts WHERE key = ? AND expires > ?",
                       {Blob{key}, now}, [&](Row& row) -> Result<> {
                         receipt = Receipt{std::string(key)};
                         row.Bytes().copy(receipt->request.data(), receipt->request.size());
                         receipt->reply = row.Bytes();
                         return {};
                       }));
  return receipt;
}

Result<> Store::DropExpiredReceipts(BootTime now) {
  return database_.Run("DELETE FROM receipts WHERE expires <= ?", {now});
}

Result<> Store::Forget(std::span<const SandboxId> sandboxes,
                       std::span<const CapabilityId> capabilities) {
  const auto remove = [&]() -> Result<> {
    for (const SandboxId id : sandboxes) {
      CF_TRY(database_.Run("DELETE FROM sandboxes WHERE id = ?", {id}));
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
  std::string folder;
  CF_TRY(database_.Run("SELECT folder FROM pins", {}, [&](Row& row) -> Result<> {
    folder = row.Bytes();
    return {};
  }));
  return folder;
}

Result<> Store::SetPinFolder(const std::string& folder) {
  return database_.Run("REPLACE INTO pins (rowid, folder) VALUES (1, ?)", {Blob{folder}});
}

Result<std::vector<std::string>> Store::ListScratchFolders() {
  std::vector<std::string> folders;
  CF_TRY(database_.Run("SELECT scratch FROM sandboxes WHERE length(scratch) > 0 AND parent = 0", {},
                       [&](Row& row) -> Result<> {
                         folders.push_back(row.Bytes());
                         return {};
                       }));
  return folders;
}

Result<> Store::StartAfresh() {
  Meta meta = meta_;
  meta.fence = meta.fence_mark + 1;
  meta.next_sandbox_id = meta.sandbox_id_mark + 1;
  const auto drop = [&]() -> Result<> {
    CF_TRY(
        database_.RunScript("DELETE FROM capabilities; DELETE FROM sandboxes; "
                            "DELETE FROM receipts WHERE NOT outlives_reboot"));
    // The boot clock may have started again, so their hour does too.
    return database_.Run("UPDATE receipts SET expires = ?", {BootNow() + kReceiptLifetime});
  };
  CF_TRY(Transact(meta, true, drop));
  positions_.clear();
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
        "UPDATE meta SET fence = ?, next_sandbox_id = ?, fence_mark = ?, sandbox_id_mark = ?",
        {meta.fence, meta.next_sandbox_id, meta.fence_mark, meta.sandbox_id_mark});
  };
  CF_TRY(database_.Transact(must_sync ? kPowerLoss : kCrash, write));
  meta_ = meta;
  return {};
}

}  // namespace capfence
