// A thin owner of an SQLite connection, its prepared statements and its schema's version.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/files.h"

struct sqlite3;
struct sqlite3_stmt;

namespace capfence {

struct Blob {
  std::string_view bytes;
};

// Numbers are stored as their 64 bits, so kNever reads as -1 in the sqlite3 shell.
using SqlValue = std::variant<uint64_t, std::string_view, Blob>;

struct Column {
  const char* name;
  SqlValue value;
};

// One row of a result. Asking for a column that the query lacks throws.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
  uint64_t Number(std::string_view column);
  std::string Bytes(std::string_view column);
  bool Flag(std::string_view column) { return Number(column) != 0; }

 private:
  int Find(std::string_view column);

  sqlite3_stmt* statement_;
  int next_ = 0;  // The search starts here, since columns are mostly read in order.
};

class Database {
 public:
  using RowReader = std::function<Result<>(Row&)>;
  // Migration n takes a file from version n - 1 to version n, and version 0 is an empty file. A
  // migration that a release has run is never edited.
  using Migration = Result<> (*)(Database&);

  static Result<Database> Open(const std::string& path);

  // Checks that the file is intact and of no later version, and runs the migrations that it has not
  // had. They are one transaction, so a crash or a failure leaves the file as it was.
  Result<> Migrate(std::span<const Migration> migrations);

  // Any number of statements, with no parameters.
  Result<> RunScript(const std::string& sql);

  // One statement. It is prepared once and kept by its address, so `sql` must be a literal.
  Result<> Run(const char* sql, std::initializer_list<SqlValue> parameters = {},
               const RowReader& read = {});

  // The same, for a reader that can't fail.
  Result<> Read(const char* sql, std::initializer_list<SqlValue> parameters,
                const std::function<void(Row&)>& read);
  // The values that a query gives in `column`.
  Result<std::vector<std::string>> Select(const char* column, const char* sql);

  // `verb` is a literal such as "REPLACE INTO keys", and always comes with the same columns.
  Result<> Insert(const char* verb, std::initializer_list<Column> columns);

  // All of `body` or none of it. A synced transaction also survives a power loss.
  enum class Durability : uint8_t { kCrash, kPowerLoss };
  Result<> Transact(Durability durability, const std::function<Result<>()>& body);

  // Whether a file of the database has been removed or replaced. SQLite would go on writing to the
  // one that it has open, which nobody will read again.
  bool IsDetached() const { return IdsOfFiles() != ids_; }
  // If IsDetached, writes the files again from the open connection. Transact does this first.
  Result<> Reattach();

  const std::string& path() const { return path_; }
  Failure Damaged(std::string_view finding) const;

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  using FileIds = std::array<FileId, 3>;

  FileIds IdsOfFiles() const;
  Result<> CopyTo(const std::string& path);
  Result<> Execute(const char* key, const std::function<std::string()>& sql,
                   std::span<const SqlValue> parameters, const RowReader& read);
  Failure LastFailure() const;

  std::string path_;
  FileIds ids_{};
  std::unique_ptr<sqlite3, Closer> connection_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, Closer>> statements_;
};

}  // namespace capfence
