#include "store/database.h"

#include <fcntl.h>
#include <sqlite3.h>

#include <cstdio>
#include <stdexcept>

#include "base/checkpoint.h"
#include "base/fd.h"
#include "base/text.h"

namespace capfence {
namespace {

int Bind(sqlite3_stmt* statement, int index, const SqlValue& value) {
  if (const auto* number = std::get_if<uint64_t>(&value)) {
    return sqlite3_bind_int64(statement, index, static_cast<sqlite3_int64>(*number));
  }
  if (const auto* blob = std::get_if<Blob>(&value)) {
    return sqlite3_bind_blob64(statement, index, blob->bytes.data(), blob->bytes.size(),
                               SQLITE_STATIC);
  }
  const auto text = std::get<std::string_view>(value);
  return sqlite3_bind_text64(statement, index, text.data(), text.size(), SQLITE_STATIC,
                             SQLITE_UTF8);
}

}  // namespace

int Row::Find(std::string_view column) {
  const int count = sqlite3_column_count(statement_);
  for (int tries = 0; tries < count; ++tries) {
    const int index = next_++ % count;
    if (column == sqlite3_column_name(statement_, index)) return index;
  }
  throw std::logic_error(fmt::format("no column {} in: {}", column, sqlite3_sql(statement_)));
}

uint64_t Row::Number(std::string_view column) {
  return static_cast<uint64_t>(sqlite3_column_int64(statement_, Find(column)));
}

std::string Row::Bytes(std::string_view column) {
  const int index = Find(column);
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, index));
  const auto length = static_cast<size_t>(sqlite3_column_bytes(statement_, index));
  return length == 0 ? std::string() : std::string(bytes, length);
}

void Database::Closer::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }
void Database::Closer::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Result<Database> Database::Open(const std::string& path) {
  // It holds the keys. SQLite would make it readable by all, and gives its journal the same mode.
  if (!Fd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600))) {
    return FailErrno("open {}", path);
  }
  Database database;
  database.path_ = path;
  sqlite3* connection = nullptr;
  const int opened = sqlite3_open_v2(path.c_str(), &connection,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  database.connection_.reset(connection);
  if (opened != SQLITE_OK) return database.LastFailure();
  // The last of these opens the journal.
  CF_TRY(database.RunScript(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA user_version"));
  database.ids_ = database.IdsOfFiles();
  return database;
}

Database::FileIds Database::IdsOfFiles() const {
  return {IdOfFile(path_), IdOfFile(path_ + "-wal"), IdOfFile(path_ + "-shm")};
}

Result<> Database::CopyTo(const std::string& path) {
  for (const char* suffix : {"", "-wal", "-shm"}) unlink((path + suffix).c_str());
  CF_ASSIGN(const Database copy, Open(path));
  sqlite3_backup* backup =
      sqlite3_backup_init(copy.connection_.get(), "main", connection_.get(), "main");
  const bool whole = backup != nullptr && sqlite3_backup_step(backup, -1) == SQLITE_DONE;
  if (sqlite3_backup_finish(backup) != SQLITE_OK || !whole ||
      sqlite3_wal_checkpoint_v2(copy.connection_.get(), nullptr, SQLITE_CHECKPOINT_TRUNCATE,
                                nullptr, nullptr) != SQLITE_OK) {
    return copy.LastFailure();
  }
  return {};
}

Result<> Database::Reattach() {
  if (!IsDetached()) return {};
  const std::string copy = path_ + ".new";
  CF_TRY(CopyTo(copy));
  // Closing must not touch the names, which are about to be the new files'.
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  for (const char* suffix : {"-wal", "-shm"}) unlink((path_ + suffix).c_str());
  if (std::rename(copy.c_str(), path_.c_str()) != 0) return FailErrno("put back {}", path_);
  CF_ASSIGN(*this, Open(path_));
  return {};
}

Result<> Database::Migrate(std::span<const Migration> migrations) {
  CF_ASSIGN(const auto findings, Select("quick_check", "PRAGMA quick_check(1)"));
  for (const std::string& finding : findings) {
    if (finding != "ok") return Damaged(Printable(finding));
  }
  uint64_t version = 0;
  CF_TRY(Read("PRAGMA user_version", {}, [&](Row& row) { version = row.Number("user_version"); }));
  if (version > migrations.size()) {
    return Fail(Code::kSystem,
                "{} has schema version {}, and this capfenced reads up to {}: run a newer one",
                path_, version, migrations.size());
  }
  if (version == migrations.size()) return {};
  const auto migrate = [&]() -> Result<> {
    for (const Migration migration : migrations.subspan(version)) CF_TRY(migration(*this));
    CF_TRY(RunScript(fmt::format("PRAGMA user_version = {}", migrations.size())));
    Checkpoint("migrating");
    return {};
  };
  CF_TRY(Transact(Durability::kPowerLoss, migrate));
  Checkpoint("migrated");
  return {};
}

Result<> Database::RunScript(const std::string& sql) {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    return LastFailure();
  }
  return {};
}

// The statement is prepared from `sql` only the first time that `key` is seen.
Result<> Database::Execute(const char* key, const std::function<std::string()>& sql,
                           std::span<const SqlValue> parameters, const RowReader& read) {
  auto& prepared = statements_[key];
  sqlite3_stmt* statement = prepared.get();
  if (statement == nullptr) {
    if (sqlite3_prepare_v3(connection_.get(), sql().c_str(), -1, SQLITE_PREPARE_PERSISTENT,
                           &statement, nullptr) != SQLITE_OK) {
      return LastFailure();
    }
    prepared.reset(statement);
  }
  for (int index = 0; const SqlValue& value : parameters) {
    if (Bind(statement, ++index, value) != SQLITE_OK) return LastFailure();
  }
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_reset)> running(statement, sqlite3_reset);
  int status = SQLITE_OK;
  while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
    Row row(statement);
    if (read) CF_TRY(read(row));
  }
  if (status != SQLITE_DONE) return LastFailure();
  return {};
}

Result<> Database::Run(const char* sql, std::initializer_list<SqlValue> parameters,
                       const RowReader& read) {
  return Execute(sql, [sql] { return sql; }, parameters, read);
}

Result<> Database::Read(const char* sql, std::initializer_list<SqlValue> parameters,
                        const std::function<void(Row&)>& read) {
  return Run(sql, parameters, [&](Row& row) -> Result<> {
    read(row);
    return {};
  });
}

Result<std::vector<std::string>> Database::Select(const char* column, const char* sql) {
  std::vector<std::string> values;
  CF_TRY(Read(sql, {}, [&](Row& row) { values.push_back(row.Bytes(column)); }));
  return values;
}

Result<> Database::Insert(const char* verb, std::initializer_list<Column> columns) {
  const auto sql = [&] {
    std::string names;
    std::string marks;
    for (const Column& column : columns) {
      names += fmt::format(",{}", column.name);
      marks += ",?";
    }
    return fmt::format("{} ({}) VALUES ({})", verb, names.substr(1), marks.substr(1));
  };
  std::vector<SqlValue> values;
  values.reserve(columns.size());
  for (const Column& column : columns) values.push_back(column.value);
  return Execute(verb, sql, values, {});
}

Result<> Database::Transact(Durability durability, const std::function<Result<>()>& body) {
  CF_TRY(Reattach());
  const bool synced = durability == Durability::kPowerLoss;
  if (synced) CF_TRY(RunScript("PRAGMA synchronous = FULL"));
  Result<> done = Run("BEGIN IMMEDIATE").and_then(body).and_then([&] { return Run("COMMIT"); });
  // Some failures roll back by themselves. Neither of these can change the outcome.
  if (sqlite3_get_autocommit(connection_.get()) == 0) std::ignore = Run("ROLLBACK");
  if (synced) std::ignore = RunScript("PRAGMA synchronous = NORMAL");
  return done;
}

Failure Database::LastFailure() const {
  return Fail(Code::kSystem, "cannot use the state store {}: {}", path_,
              sqlite3_errmsg(connection_.get()));
}

Failure Database::Damaged(std::string_view finding) const {
  return Fail(Code::kSystem, "the state store {} is damaged: {}", path_, finding);
}

}  // namespace capfence
