#include "store/store.h"

#include <algorithm>

#include "policy/parser.h"
#include "store/rows.h"

namespace capfence {
namespace {

// How far ahead the synced marks run: one sync in this many commits.
constexpr uint64_t kMarkStride = 1000;

}  // namespace

Result<Store> Store::Open(const std::string& path) {
  CF_ASSIGN(Database database, Database::Open(path));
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
  Store store(std::move(database));
  if (version == 0) CF_TRY(store.Initialize());
  CF_TRY(store.ReadMeta());
  return store;
}

Result<> Store::Initialize() {
  Change first;
  first.published = std::make_shared<const Epoch>(Epoch{.number = 1,
                                                        .text = std::string(DefaultPolicyText()),
                                                        .published_at = FormatTime(BootNow())});
  return database_.Transact(Database::Durability::kPowerLoss, [&]() -> Result<> {
    CF_TRY(CreateTables(database_));
    CF_TRY(database_.Run("INSERT INTO meta VALUES (?, 0, 1, 0, 0)", {RandomNumber() | 1}));
    CF_TRY(
        database_.Run("INSERT INTO keys VALUES (1, ?)", {Blob{RandomBytes(Keyring::kKeyBytes)}}));
    return WriteRows(database_, first);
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
  Meta meta = meta_;
  meta.fence = change.fence;
  for (const Sandbox& sandbox : change.sandboxes) {
    meta.next_sandbox_id = std::max(meta.next_sandbox_id, sandbox.id + 1);
  }
  // Sandboxes end with the machine, so only what outlives them has to survive a power loss.
  return Transact(meta, change.published || change.first_binding,
                  [&] { return WriteRows(database_, change); });
}

Result<> Store::Forget(std::span<const SandboxId> sandboxes,
                       std::span<const CapabilityId> capabilities) {
  return database_.Transact(Database::Durability::kCrash, [&]() -> Result<> {
    for (const SandboxId id : sandboxes) {
      CF_TRY(database_.Run("DELETE FROM sandboxes WHERE id = ?", {id}));
    }
    for (const CapabilityId id : capabilities) {
      CF_TRY(database_.Run("DELETE FROM capabilities WHERE id = ?", {id}));
    }
    return {};
  });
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
  CF_TRY(database_.Run("SELECT scratch FROM sandboxes WHERE length(scratch) > 0", {},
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
  return Transact(meta, true, [&] {
    return database_.RunScript("DELETE FROM capabilities; DELETE FROM sandboxes");
  });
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
