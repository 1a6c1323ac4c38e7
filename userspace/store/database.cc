#include "store/database.h"

#include <fcntl.h>
#include <sqlite3.h>

#include "base/fd.h"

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

uint64_t Row::Number() {
  return static_cast<uint64_t>(sqlite3_column_int64(statement_, column_++));
}

std::string Row::Bytes() {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column_));
  const auto length = static_cast<size_t>(sqlite3_column_bytes(statement_, column_++));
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
  CF_TRY(database.RunScript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"));
  return database;
}

Result<> Database::RunScript(const std::string& sql) {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    return LastFailure();
  }
  return {};
}

Result<> Database::Run(const char* sql, std::initializer_list<SqlValue> parameters,
                       const RowReader& read) {
  auto& prepared = statements_[sql];
  if (!prepared) {
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v3(connection_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement,
                           nullptr) != SQLITE_OK) {
      return LastFailure();
    }
    prepared.reset(statement);
  }
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_reset)> running(prepared.get(),
                                                                        sqlite3_reset);
  int index = 0;
  for (const SqlValue& value : parameters) {
    if (Bind(running.get(), ++index, value) != SQLITE_OK) return LastFailure();
  }
  int status = SQLITE_OK;
  while ((status = sqlite3_step(running.get())) == SQLITE_ROW) {
    Row row(running.get());
    if (read) CF_TRY(read(row));
  }
  if (status != SQLITE_DONE) return LastFailure();
  return {};
}

Result<> Database::Transact(Durability durability, const std::function<Result<>()>& body) {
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

}  // namespace capfence
