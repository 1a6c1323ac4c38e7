// How far a state store has ever got, kept in a file outside it. An older copy of the store that is
// put back would otherwise revive retired keys and wider epochs, and give out numbers again.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/model.h"
#include "store/database.h"

namespace capfence {

// It holds no secret.
struct HighWater {
  uint64_t store_id = 0;
  Fence fence_mark = 0;
  SandboxId sandbox_id_mark = 0;
  Epoch latest;  // Its `policy` has only the system calls.
  EpochNumber last_bound = 0;
  std::vector<std::string> key_ids;  // Of those that are not retired, rising.
};

Result<HighWater> MeasureHighWater(Database& database);
Result<> WriteHighWater(const std::string& path, const HighWater& mark);
Result<std::optional<HighWater>> ReadHighWater(const std::string& path);

// Within a transaction: brings the store up to `mark`. Returns what that took, for the audit log,
// which is nothing unless the store was behind.
Result<std::vector<Fact>> RaiseTo(Database& database, const HighWater& mark);

}  // namespace capfence
