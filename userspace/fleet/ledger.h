// What a record does to the ledger. Every host works that out alike, from the records alone.
#pragma once

#include <set>

#include "fleet/records.h"

namespace capfence::fleet {

using Ids = std::set<CapabilityId>;
using Members = std::set<MemberId>;

// Revoked ones count until they are forgotten.
inline constexpr size_t kMostExports = 16384;
// Once an epoch is applied, those before it serve only an operator who asks for one by number.
inline constexpr size_t kEpochsKept = 16;
inline constexpr size_t kMostEpochs = 128;

// `record` is the next one, and `hash` its MAC.
void Apply(Ledger& ledger, const Record& record, std::string hash);

// Whether it is one of `ids`, or descends from one.
bool IsUnder(const Export& grant, const Ids& ids);
bool IsLive(const Ledger& ledger, CapabilityId id);
// The hosts that gave an export, and its ancestors.
Members GiversOf(const Ledger& ledger, CapabilityId id);
MemberId MemberNamed(const Ledger& ledger, std::string_view name);  // 0 if there is none.
std::string NameOf(const Ledger& ledger, MemberId member);
std::vector<std::string> NamesOf(const Ledger& ledger, const Members& members);  // Sorted.

// Epoch 1 is built into every host, and never in the ledger.
EpochNumber LatestEpoch(const Ledger& ledger);
EpochNumber LatestApplied(const Ledger& ledger);

}  // namespace capfence::fleet
