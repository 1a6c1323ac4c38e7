// Reads the log a page at a time. A reader's only state is the number of its last record.
#pragma once

#include <boost/json/array.hpp>
#include <optional>
#include <string>

#include "base/error.h"

namespace capfence {

struct AuditQuery {
  uint64_t after = 0;
  std::optional<std::string> sandbox;
  std::optional<std::string> group;
  uint64_t owner = 0;  // Unless it is 0, only the records of this user's sandboxes and secrets.
};

struct AuditPage {
  boost::json::array records;
  uint64_t next = 0;  // The `after` of the next page.
  bool more = false;
};

namespace audit {

// Reads a bounded stretch, so a page can be empty and still have `more`. The records up to `last`
// are known to have been written: a `retention_gap` stands for any that can't be read, whatever the
// query's filters.
Result<AuditPage> ReadPage(const std::string& log, const AuditQuery& query, uint64_t last);

}  // namespace audit
}  // namespace capfence
