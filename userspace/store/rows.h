// How epochs, sandboxes and capabilities map to the store's rows.
#pragma once

#include "graph/graph.h"
#include "store/database.h"

namespace capfence {

// The schema, as the steps that lead to it from an empty file. They are in schema.cc.
std::span<const Database::Migration> StoreMigrations();

// Of each capability's row.
using Positions = std::unordered_map<CapabilityId, uint64_t>;

Result<> WriteEpoch(Database& database, const Epoch& epoch);
Result<Epoch> ReadEpoch(Database& database, EpochNumber number);
// The same, with nothing of its policy but the system calls.
Result<Epoch> ReadEpochRows(Database& database, EpochNumber number);

Result<> RenumberRows(Database& database, Fence from, Fence to);
Result<> WriteIdempotencyRecord(Database& database, const IdempotencyRecord& record,
                                bool outlives_reboot);
Result<> WriteRows(Database& database, const Change& change, const Positions& positions);

// Epochs and keys outlive a reboot. Sandboxes and their capabilities do not.
bool OutlivesReboot(const Change& change);

// Fills in all of `snapshot` but its counters.
Result<> ReadRows(Database& database, Snapshot& snapshot);

}  // namespace capfence
