#include "store/rows.h"

#include <algorithm>

#include "policy/parser.h"
#include "store/facts.h"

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

std::string Join(const std::vector<Scope>& scopes) {
  std::string joined;
  for (const std::string& text : FormatScopes(scopes)) joined += text + '\0';
  return joined;
}

Result<std::vector<Scope>> Split(Class cls, std::string_view joined, Use use) {
  std::vector<Scope> scopes;
  while (!joined.empty()) {
    const std::string_view text = joined.substr(0, joined.find('\0'));
    CF_ASSIGN(Scope scope, ParseScope(cls, text, use));
    scopes.push_back(std::move(scope));
    joined.remove_prefix(std::min(text.size() + 1, joined.size()));
  }
  return scopes;
}

Result<> Write(Database& database, const Epoch& epoch) {
  CF_TRY(database.Run("INSERT INTO epochs (number, text, published_at) VALUES (?, ?, ?)",
                      {epoch.number, epoch.text, epoch.published_at}));
  for (const auto& [written, resolved] : epoch.resolved_paths) {
    CF_TRY(database.Run("INSERT INTO resolved_paths VALUES (?, ?, ?)",
                        {epoch.number, Blob{written}, Blob{resolved}}));
  }
  return {};
}

Result<> Write(Database& database, const Sandbox& sandbox) {
  const ProcessId process = sandbox.ends_with.value_or(ProcessId{});
  return database.Run(
      "REPLACE INTO sandboxes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {sandbox.id, sandbox.name, sandbox.group, sandbox.epoch, uint64_t{sandbox.suspended},
       static_cast<uint64_t>(process.pid), process.start_ticks, sandbox.destroyed_at,
       Blob{sandbox.scratch}, sandbox.parent, uint64_t{sandbox.suspended_by_name},
       uint64_t{sandbox.learning}, sandbox.network, sandbox.vsock.cid, Blob{sandbox.vsock.path},
       sandbox.vsock.uid, sandbox.vsock.gid});
}

Result<> Write(Database& database, const Capability& capability, uint64_t position) {
  return database.Run(
      "INSERT INTO capabilities VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {capability.id, capability.parent, capability.holder, NameOf(capability.cls),
       Blob{Join(capability.scopes.allow)}, Blob{Join(capability.scopes.exclude)},
       capability.expires, uint64_t{capability.delegable}, capability.depth,
       Blob{BytesOf(capability.link)}, capability.created_at, capability.revoked_at,
       uint64_t{capability.names_files}, uint64_t{capability.from_base}, capability.origin.text(),
       uint64_t{capability.imported}, position});
}

// An epoch is immutable: neither today's limits nor today's symlinks have a say in it.
Result<Policy> ParseAsPublished(const Epoch& epoch) {
  const auto resolve = [&](const std::string& path) -> Result<std::string> {
    const auto found = epoch.resolved_paths.find(path);
    return found == epoch.resolved_paths.end() ? path : found->second;
  };
  return ParsePolicy(epoch.text, {.file_name = fmt::format("epoch {}", epoch.number),
                                  .max_bytes = SIZE_MAX,
                                  .max_rules = SIZE_MAX,
                                  .resolve = resolve,
                                  .max_groups = SIZE_MAX,
                                  .max_inherited_bytes = SIZE_MAX});
}

Result<> ReadEpoch(Database& database, Row& row, Snapshot& snapshot) {
  Epoch epoch{.number = row.Number(), .text = row.Bytes(), .published_at = row.Bytes()};
  if (row.Number() != 0) snapshot.bound_epochs.push_back(epoch.number);
  CF_TRY(database.Run("SELECT written, resolved FROM resolved_paths WHERE epoch = ?",
                      {epoch.number}, [&](Row& paths) -> Result<> {
                        epoch.resolved_paths.insert({paths.Bytes(), paths.Bytes()});
                        return {};
                      }));
  CF_ASSIGN(epoch.policy, ParseAsPublished(epoch));
  snapshot.epochs.push_back(std::make_shared<const Epoch>(std::move(epoch)));
  return {};
}

Result<> ReadSandbox(Row& row, Snapshot& snapshot) {
  Sandbox sandbox{row.Number(), row.Bytes(), row.Bytes(), row.Number(), row.Number() != 0};
  const ProcessId process{static_cast<int>(row.Number()), row.Number()};
  if (process.pid != 0) sandbox.ends_with = process;
  sandbox.destroyed_at = row.Number();
  sandbox.scratch = row.Bytes();
  sandbox.parent = row.Number();
  sandbox.suspended_by_name = row.Number() != 0;
  sandbox.learning = row.Number() != 0;
  sandbox.network = row.Number();
  sandbox.vsock = {static_cast<uint32_t>(row.Number()), row.Bytes(),
                   static_cast<uint32_t>(row.Number()), static_cast<uint32_t>(row.Number())};
  snapshot.sandboxes.push_back(std::move(sandbox));
  return {};
}

Result<> ReadCapability(Row& row, Snapshot& snapshot) {
  Capability capability{row.Number(), row.Number(), row.Number()};
  CF_ASSIGN(capability.cls, ParseClass(row.Bytes()));
  CF_ASSIGN(capability.scopes.allow, Split(capability.cls, row.Bytes(), Use::kAllow));
  CF_ASSIGN(capability.scopes.exclude, Split(capability.cls, row.Bytes(), Use::kExclude));
  if (!TakesScope(capability.cls)) capability.scopes = Everything(capability.cls);
  capability.expires = row.Number();
  capability.delegable = row.Number() != 0;
  capability.depth = static_cast<uint32_t>(row.Number());
  row.Bytes().copy(capability.link.data(), capability.link.size());
  capability.created_at = row.Number();
  capability.revoked_at = row.Number();
  capability.names_files = row.Number() != 0;
  capability.from_base = row.Number() != 0;
  capability.origin = Interned(row.Bytes());
  capability.imported = row.Number() != 0;
  snapshot.capabilities.push_back(std::move(capability));
  return {};
}

Result<> CheckReferences(Database& database) {
  return database.Run(
      "SELECT 1 FROM capabilities WHERE holder NOT IN (SELECT id FROM sandboxes) UNION ALL "
      "SELECT 1 FROM sandboxes WHERE epoch NOT IN (SELECT number FROM epochs) LIMIT 1",
      {}, [&](Row&) -> Result<> {
        return Fail(Code::kSystem, "the state store {} is damaged: a row refers to a missing one",
                    database.path());
      });
}

}  // namespace

Result<> CreateTables(Database& database) {
  return database.RunScript(fmt::format("{} PRAGMA user_version = {}", kTables, kSchemaVersion));
}

Result<> WriteReceipt(Database& database, const Receipt& receipt, bool outlives_reboot) {
  return database.Run("REPLACE INTO receipts VALUES (?, ?, ?, ?, ?)",
                      {Blob{receipt.key}, Blob{BytesOf(receipt.request)}, receipt.reply,
                       receipt.expires, uint64_t{outlives_reboot}});
}

Result<> WriteRows(Database& database, const Change& change, const Positions& positions) {
  if (change.published) CF_TRY(Write(database, *change.published));
  if (change.first_binding) {
    CF_TRY(
        database.Run("UPDATE epochs SET was_bound = 1 WHERE number = ?", {*change.first_binding}));
  }
  for (const Sandbox& sandbox : change.sandboxes) CF_TRY(Write(database, sandbox));
  for (const Capability& capability : change.minted) {
    CF_TRY(Write(database, capability, positions.at(capability.id)));
  }
  for (const CapabilityId id : change.revoked) {
    CF_TRY(database.Run("UPDATE capabilities SET revoked_at = ? WHERE position = ?",
                        {change.fence, positions.at(id)}));
  }
  if (const auto& key = change.added_key) {
    CF_TRY(database.Run("INSERT INTO keys VALUES (?, ?)", {key->id, Blob{key->secret}}));
  }
  if (const auto& id = change.retired_key)
    CF_TRY(database.Run("DELETE FROM keys WHERE id = ?", {*id}));
  if (change.receipt) CF_TRY(WriteReceipt(database, *change.receipt, OutlivesReboot(change)));
  return database.Run("UPDATE meta SET event_fence = ?, event_name = ?, event_facts = ?",
                      {change.fence, change.event, Blob{EncodeFacts(change.facts)}});
}

bool OutlivesReboot(const Change& change) {
  return change.published || change.added_key || change.retired_key;
}

Result<> ReadRows(Database& database, Snapshot& snapshot) {
  CF_TRY(CheckReferences(database));
  CF_TRY(database.Run("SELECT * FROM epochs", {},
                      [&](Row& row) { return ReadEpoch(database, row, snapshot); }));
  CF_TRY(database.Run("SELECT * FROM sandboxes", {},
                      [&](Row& row) { return ReadSandbox(row, snapshot); }));
  return database.Run("SELECT * FROM capabilities ORDER BY revoked_at < 0, revoked_at", {},
                      [&](Row& row) { return ReadCapability(row, snapshot); });
}

}  // namespace capfence
