// The state store's schema, as the steps that lead to it from an empty file.
#include <fmt/ranges.h>

#include <array>

#include "graph/token.h"
#include "policy/parser.h"
#include "store/rows.h"

namespace capfence {
namespace {

constexpr const char* kTables = R"(
CREATE TABLE meta (
  store_id INTEGER NOT NULL,
  fence INTEGER NOT NULL,            -- Of the latest commit. Pending until the kernel's is as high.
  next_sandbox_id INTEGER NOT NULL,
  fence_mark INTEGER NOT NULL,       -- Synced: no fence value and no sandbox id beyond these two
  sandbox_id_mark INTEGER NOT NULL,  -- was ever given out.
  event_fence INTEGER NOT NULL,      -- The latest commit, so that a crash can't cost it its record.
  event_name TEXT NOT NULL,
  event_facts BLOB NOT NULL
) STRICT;
CREATE TABLE pins (folder BLOB NOT NULL) STRICT;  -- Where the maps were last pinned.
CREATE TABLE receipts (
  key BLOB PRIMARY KEY,
  request BLOB NOT NULL,
  reply TEXT NOT NULL,
  expires INTEGER NOT NULL,          -- Nanoseconds of CLOCK_BOOTTIME.
  outlives_reboot INTEGER NOT NULL
) STRICT;
CREATE INDEX receipts_by_age ON receipts (expires);
CREATE TABLE keys (id INTEGER PRIMARY KEY, secret BLOB NOT NULL) STRICT;
CREATE TABLE epochs (
  number INTEGER PRIMARY KEY,
  text TEXT NOT NULL,
  published_at TEXT NOT NULL,
  was_bound INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE TABLE resolved_paths (
  epoch INTEGER NOT NULL,
  written BLOB NOT NULL,
  resolved BLOB NOT NULL,
  PRIMARY KEY (epoch, written)
) STRICT;
CREATE TABLE sandboxes (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  group_name TEXT NOT NULL,
  epoch INTEGER NOT NULL,
  suspended INTEGER NOT NULL,
  ends_with_pid INTEGER NOT NULL,    -- 0: it lives until it is destroyed.
  ends_with_start INTEGER NOT NULL,
  destroyed_at INTEGER NOT NULL,     -- A fence value, or -1.
  scratch BLOB NOT NULL,
  parent INTEGER NOT NULL,           -- 0: the operator made it.
  suspended_by_name INTEGER NOT NULL,
  learning INTEGER NOT NULL,
  network INTEGER NOT NULL,          -- The cookie of its private namespace, or 0.
  vsock_cid INTEGER NOT NULL,
  vsock_path BLOB NOT NULL,
  vsock_uid INTEGER NOT NULL,
  vsock_gid INTEGER NOT NULL
) STRICT;
CREATE TABLE capabilities (
  id INTEGER NOT NULL,
  parent INTEGER NOT NULL,
  holder INTEGER NOT NULL,
  class TEXT NOT NULL,
  scopes BLOB NOT NULL,              -- The text of each, ended by a NUL.
  exceptions BLOB NOT NULL,
  expires INTEGER NOT NULL,          -- Nanoseconds of CLOCK_BOOTTIME, or -1.
  delegable INTEGER NOT NULL,
  depth INTEGER NOT NULL,
  link BLOB NOT NULL,
  created_at INTEGER NOT NULL,
  revoked_at INTEGER NOT NULL,       -- A fence value, or -1.
  names_files INTEGER NOT NULL,
  from_base INTEGER NOT NULL,
  origin TEXT NOT NULL,              -- Another host, or empty.
  imported INTEGER NOT NULL,
  position INTEGER PRIMARY KEY       -- Ids are random, and would scatter a commit over many pages.
) STRICT;
)";

// A new store gets an id, a key and epoch 1.
Result<> CreateStore(Database& database) {
  CF_TRY(database.RunScript(kTables));
  CF_TRY(database.Run("INSERT INTO meta VALUES (?, 0, 1, 0, 0, 0, '', x'')", {RandomNumber() | 1}));
  CF_TRY(database.Run("INSERT INTO keys VALUES (1, ?)", {Blob{RandomBytes(Keyring::kKeyBytes)}}));
  return database.Run("INSERT INTO epochs VALUES (1, ?, ?, 0)",
                      {DefaultPolicyText(), FormatTime(BootNow())});
}

// epochs.syscalls: the names of the calls that its filter allows, separated by spaces.
Result<> AddSyscallLists(Database& database) {
  CF_TRY(database.RunScript("ALTER TABLE epochs ADD COLUMN syscalls TEXT NOT NULL DEFAULT ''"));
  std::map<uint64_t, std::string> lists;
  CF_TRY(database.Run("SELECT number, text FROM epochs", {}, [&](Row& row) -> Result<> {
    const uint64_t number = row.Number("number");
    const Result<Policy> policy =
        ParsePublishedPolicy(row.Bytes("text"), number, DenyReach::kOwnTable, {});
    if (!policy) return database.Damaged(policy.error().detail);
    lists[number] = fmt::to_string(fmt::join(policy->syscalls, " "));
    return {};
  }));
  for (const auto& [number, list] : lists) {
    CF_TRY(database.Run("UPDATE epochs SET syscalls = ? WHERE number = ?", {list, number}));
  }
  return {};
}

Result<> AddSafeDefaults(Database& database) {
  return database.RunScript(R"(
-- Of the latest commit that was recorded before the kernel had it.
ALTER TABLE meta ADD COLUMN planned_fence INTEGER NOT NULL DEFAULT 0;
UPDATE meta SET planned_fence = fence;
-- 1: a deny holds in every group, and one in fs:read stops writing.
ALTER TABLE epochs ADD COLUMN wide_deny INTEGER NOT NULL DEFAULT 0;
-- 0: no limit.
ALTER TABLE sandboxes ADD COLUMN max_tasks INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN max_memory_bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN max_millicpus INTEGER NOT NULL DEFAULT 0;
)");
}

Result<> AddSecrets(Database& database) {
  return database.RunScript(R"(
CREATE TABLE secrets (
  name TEXT PRIMARY KEY,
  id INTEGER NOT NULL,
  hosts BLOB NOT NULL,               -- The text of each, ended by a NUL.
  variable TEXT NOT NULL,
  prefix TEXT NOT NULL,              -- Of its placeholders.
  length INTEGER NOT NULL,
  sealed BLOB NOT NULL,              -- The nonce, the tag and the value, under AES-256-GCM.
  version INTEGER NOT NULL,
  added_at INTEGER NOT NULL,         -- A fence value.
  changed_at TEXT NOT NULL
) STRICT;
)");
}

Result<> AddUsersAndRequests(Database& database) {
  return database.RunScript(R"(
-- A uid, or 0 for the operator. The name of a user's secret ends in @ and their uid.
ALTER TABLE sandboxes ADD COLUMN owner INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN nested INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN home BLOB NOT NULL DEFAULT x'';
-- 0: it stays until it is removed.
ALTER TABLE secrets ADD COLUMN ends_with_pid INTEGER NOT NULL DEFAULT 0;
ALTER TABLE secrets ADD COLUMN ends_with_start INTEGER NOT NULL DEFAULT 0;
CREATE TABLE requests (
  id INTEGER PRIMARY KEY,
  sandbox INTEGER NOT NULL,
  class TEXT NOT NULL,
  scopes BLOB NOT NULL,              -- The text of each, ended by a NUL.
  reason BLOB NOT NULL,
  asked_at TEXT NOT NULL,
  state INTEGER NOT NULL,            -- 0: pending. 1: approved. 2: denied.
  answer BLOB NOT NULL,
  granted TEXT NOT NULL              -- The ids of capabilities, separated by spaces.
) STRICT;
CREATE INDEX requests_by_sandbox ON requests (sandbox);
)");
}

Result<> AddTaps(Database& database) {
  return database.RunScript(R"(
-- Four fields for each, ended by NULs: its device, its namespace's file, its MAC, and its addresses
-- separated by spaces.
ALTER TABLE sandboxes ADD COLUMN taps BLOB NOT NULL DEFAULT x'';
)");
}

constexpr auto kMigrations = std::to_array<Database::Migration>(
    {CreateStore, AddSyscallLists, AddSafeDefaults, AddSecrets, AddUsersAndRequests, AddTaps});

}  // namespace

std::span<const Database::Migration> StoreMigrations() { return kMigrations; }

}  // namespace capfence
