// What every section of a policy file needs: checks of shape, errors with a line, and the count of
// rules.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "base/error.h"
#include "policy/document.h"
#include "policy/parser.h"

namespace capfence {

class Reader {
 public:
  // `options` must outlive the reader.
  explicit Reader(const ParseOptions& options) : options_(options) {}

  const ParseOptions& options() const { return options_; }

  // A `bad_policy`, or a `limit`, at the line of `item`.
  template <typename... Args>
  Failure FailAt(const Item& item, fmt::format_string<Args...> cause, Args&&... args) const {
    return FailAtLine(options_.file_name, item.line,
                      fmt::format(cause, std::forward<Args>(args)...));
  }
  Failure LimitAt(const Item& item, std::string_view cause) const {
    return FailAtLine(options_.file_name, item.line, cause, Code::kLimit);
  }

  // Turns a failure into a `bad_policy` at the line of `item`.
  template <typename T>
  Result<T> At(const Item& item, Result<T> result) const {
    if (!result) return FailAt(item, "{}", result.error().detail);
    return result;
  }

  // The entries of a table whose keys are names that the author chooses.
  Result<std::span<const Item>> Entries(const Item* table) const;

  // Checks that `table` is a table, with no other keys than these.
  Result<> CheckKeys(const Item& table, std::initializer_list<std::string_view> keys) const;

  // The elements of an array of strings. Like Entries, it gives none for a null pointer.
  Result<std::span<const Item>> Strings(const Item* array) const;

  // The same, and counts them against the limit on rules.
  Result<std::span<const Item>> Rules(const Item* array);

 private:
  const ParseOptions& options_;
  size_t rules_ = 0;
};

// Fills `base` and `groups` from the top-level table. It is in ceiling_reader.cc.
Result<> ReadCeilings(Reader& reader, const Item& root, Policy& policy);
// Fills `containers`, once the groups are known. It is in container_rules.cc.
Result<> ReadContainerRules(Reader& reader, const Item* table, Policy& policy);

}  // namespace capfence
