// A fleet's log as etcd would hold it, written by the test.
#pragma once

#include <string>
#include <vector>

#include "fleet/replica.h"
#include "tests/unit/graph/world.h"
#include "tests/unit/store/scratch.h"

namespace capfence::fleet {

inline constexpr MemberId kEast = 0xe;
inline constexpr MemberId kWest = 0xf;
inline constexpr MemberId kNorth = 0x10;

inline Signer SignerOf(char key = 'k', std::string prefix = "/capfence/") {
  return {std::string(32, key), std::move(prefix)};
}

// A copy of one is a fork.
struct History {
  const std::string& Add(MemberId author, Body body) {
    const Record record{ledger.head.position + 1, ledger.head.hash, author, RandomNumber(),
                        std::move(body)};
    records.push_back(SignerOf().Sign("record", Encode(record)));
    Apply(ledger, record, std::string(Signer::MacOf(records.back())));
    return records.back();
  }
  const std::string& Enter(MemberId member, std::string name) {
    return Add(member, Join{std::move(name), 10'000});
  }
  const std::string& Give(CapabilityId id, MemberId giver, MemberId holder,
                          std::vector<CapabilityId> ancestors) {
    return Add(giver, Offer{{id, giver, holder, std::move(ancestors)}});
  }
  std::string Snapshot() const { return SignerOf().Sign("snapshot", Encode(ledger)); }

  std::vector<std::string> records;
  Ledger ledger;
};

// East's replica of a log that east and west have joined, at positions 1 and 2.
struct Follower : History {
  Follower() {
    Restart();
    Take(Enter(kEast, "east"));
    Take(Enter(kWest, "west"));
  }

  Result<> TryRestart(Signer signer = SignerOf(), MemberId self = kEast) {
    replica.reset();
    CF_ASSIGN(Replica opened, Replica::Open(std::move(signer), path, self));
    replica.emplace(std::move(opened));
    return {};
  }
  void Restart(MemberId self = kEast) {
    const Result<> opened = TryRestart(SignerOf(), self);
    if (!opened) throw std::runtime_error(opened.error().detail);
  }
  // The position of the record, or 0 if it was dropped.
  Position Take(std::string_view signed_text) {
    return Must(replica->Take(signed_text)).value_or(Record()).position;
  }
  Result<> ReloadFrom(const History& other) {
    return replica->Reload("", other.records, other.ledger.head);
  }
  History Fork() const { return {records, ledger}; }

  ScratchDir dir;
  std::string path = dir / "fleet.db";
  std::optional<Replica> replica;
};

}  // namespace capfence::fleet
