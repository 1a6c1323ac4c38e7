#include "fleet/journal.h"

namespace capfence::fleet {
namespace {

constexpr uint64_t kJournalVersion = 1;
// A power loss may cost it its latest rows, but also ends every sandbox that they could concern.
constexpr auto kDurability = Database::Durability::kCrash;

constexpr const char* kTables = R"(
CREATE TABLE snapshot (sealed BLOB NOT NULL) STRICT;
CREATE TABLE renewal (revision INTEGER NOT NULL) STRICT;
CREATE TABLE records (sealed BLOB NOT NULL) STRICT;
CREATE TABLE doubt (position INTEGER NOT NULL, id INTEGER NOT NULL) STRICT;
INSERT INTO snapshot VALUES (x'');
INSERT INTO renewal VALUES (0);
)";

}  // namespace

Result<Journal> Journal::Open(const std::string& path) {
  CF_ASSIGN(Database database, Database::Open(path));
  uint64_t version = 0;
  CF_TRY(database.Run("PRAGMA user_version", {}, [&](Row& row) -> Result<> {
    version = row.Number();
    return {};
  }));
  if (version > kJournalVersion) {
    return Fail(Code::kSystem,
                "{} has schema version {}, and this capfenced reads up to {}: run a newer one",
                path, version, kJournalVersion);
  }
  if (version == 0) {
    CF_TRY(database.Transact(Database::Durability::kPowerLoss, [&] {
      return database.RunScript(
          fmt::format("{} PRAGMA user_version = {}", kTables, kJournalVersion));
    }));
  }
  return Journal(std::move(database));
}

Result<Journal::Contents> Journal::Load() {
  Contents contents;
  CF_TRY(database_.Run("SELECT revision, sealed FROM renewal, snapshot", {},
                       [&](Row& row) -> Result<> {
                         contents.renewal = row.Number();
                         contents.snapshot = row.Bytes();
                         return {};
                       }));
  CF_TRY(database_.Run("SELECT * FROM records ORDER BY rowid", {}, [&](Row& row) -> Result<> {
    contents.records.push_back(row.Bytes());
    return {};
  }));
  CF_TRY(database_.Run("SELECT * FROM doubt", {}, [&](Row& row) -> Result<> {
    contents.doubt.position = row.Number();
    contents.doubt.ids.insert(row.Number());
    return {};
  }));
  return contents;
}

Result<> Journal::Add(std::string_view record) {
  return database_.Run("INSERT INTO records VALUES (?)", {Blob{record}});
}

Result<> Journal::Replace(std::string_view snapshot) {
  return database_.Transact(kDurability, [&]() -> Result<> {
    CF_TRY(database_.Run("DELETE FROM records"));
    return database_.Run("UPDATE snapshot SET sealed = ?", {Blob{snapshot}});
  });
}

Result<> Journal::SetRenewal(uint64_t revision) {
  return database_.Run("UPDATE renewal SET revision = ?", {revision});
}

Result<> Journal::SetDoubt(const Doubt& doubt) {
  return database_.Transact(kDurability, [&]() -> Result<> {
    CF_TRY(database_.Run("DELETE FROM doubt"));
    for (const CapabilityId id : doubt.ids) {
      CF_TRY(database_.Run("INSERT INTO doubt VALUES (?, ?)", {doubt.position, id}));
    }
    return {};
  });
}

}  // namespace capfence::fleet
