// A thin owner of an SQLite connection and its prepared statements.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "base/error.h"

struct sqlite3;
struct sqlite3_stmt;

namespace capfence {

struct Blob {
  std::string_view bytes;
};

// Numbers are stored as their 64 bits, so kNever reads as -1 in the sqlite3 shell.
using SqlValue = std::variant<uint64_t, std::string_view, Blob>;

// Hands out the columns of one row, from left to right.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
  uint64_t Number();
  std::string Bytes();

 private:
  sqlite3_stmt* statement_;
  int column_ = 0;
};

class Database {
 public:
  using RowReader = std::function<Result<>(Row&)>;

  static Result<Database> Open(const std::string& path);

  // Any number of statements, with no parameters.
  Result<> RunScript(const std::string& sql);

  // One statement. It is prepared once and kept by its address, so `sql` must be a literal.
  Result<> Run(const char* sql, std::initializer_list<SqlValue> parameters = {},
               const RowReader& read = {});

  // All of `body` or none of it. A synced transaction also survives a power loss.
  enum class Durability : uint8_t { kCrash, kPowerLoss };
  Result<> Transact(Durability durability, const std::function<Result<>()>& body);

  const std::string& path() const { return path_; }

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  Failure LastFailure() const;

  std::string path_;
  std::unique_ptr<sqlite3, Closer> connection_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, Closer>> statements_;
};

}  // namespace capfence
