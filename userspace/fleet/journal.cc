#include "fleet/journal.h"

namespace capfence::fleet {
namespace {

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

Result<> CreateJournal(Database& database) { return database.RunScript(kTables); }

constexpr Database::Migration kMigrations[] = {CreateJournal};

}  // namespace

Result<Journal> Journal::Open(const std::string& path) {
  CF_ASSIGN(Database database, Database::Open(path));
  CF_TRY(database.Migrate(kMigrations));
  return Journal(std::move(database));
}

Result<Journal::Contents> Journal::Load() {
  Contents contents;
  CF_TRY(database_.Read("SELECT revision, sealed FROM renewal, snapshot", {}, [&](Row& row) {
    contents.renewal = row.Number("revision");
    contents.snapshot = row.Bytes("sealed");
  }));
  CF_ASSIGN(contents.records, database_.Select("sealed", "SELECT * FROM records ORDER BY rowid"));
  CF_TRY(database_.Read("SELECT * FROM doubt", {}, [&](Row& row) {
    contents.pending_offer.position = row.Number("position");
    contents.pending_offer.ids.insert(row.Number("id"));
  }));
  return contents;
}

Result<> Journal::Add(std::string_view record) {
  return database_.Run("INSERT INTO records (sealed) VALUES (?)", {Blob{record}});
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

Result<> Journal::SetPendingOffer(const PendingOffer& offer) {
  return database_.Transact(kDurability, [&]() -> Result<> {
    CF_TRY(database_.Run("DELETE FROM doubt"));
    for (const CapabilityId id : offer.ids) {
      CF_TRY(database_.Run("INSERT INTO doubt (position, id) VALUES (?, ?)", {offer.position, id}));
    }
    return {};
  });
}

}  // namespace capfence::fleet
