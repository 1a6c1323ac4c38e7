#include "fleet/revocations.h"

#include <algorithm>

#include "fleet/durability_check.h"

namespace capfence::fleet {

// No other host has to confirm the end of an export that this host held and has already revoked.
bool Revocations::Concerns(const Ids& ids) const {
  return context_.replica.HasPendingOffer(ids) || !BehindReset().empty() ||
         std::ranges::any_of(context_.ledger().exports, [&](const auto& entry) {
           const Export& grant = entry.second;
           return IsUnder(grant, ids) && (grant.holder != context_.self() ||
                                          context_.graph().imports().contains(grant.id));
         });
}

Members Revocations::BehindReset() const {
  if (context_.replica.lost_history()) return {context_.self()};
  const std::optional<Replica::Reset>& reset = context_.replica.reset();
  if (!reset) return {};
  if (context_.peers.scanned_at() < reset->since + WithDrift(reset->lost_lease_ms))
    return {context_.self()};
  return waiter_.Behind(reset->position);
}

size_t Revocations::CountLive(const Ids& ids) const {
  return std::ranges::count_if(context_.ledger().exports, [&](const auto& entry) {
    const Export& grant = entry.second;
    const auto own = context_.graph().capabilities().find(grant.id);
    return grant.revoked_at == 0 && IsUnder(grant, ids) &&
           (own == context_.graph().capabilities().end() || !own->second.revoked());
  });
}

size_t Revocations::CountUnconfirmed() const {
  const Ids ended = EndedHere();
  return std::ranges::count_if(context_.ledger().exports, [&](const auto& entry) {
    const Export& grant = entry.second;
    return grant.giver == context_.self() &&
           (grant.revoked_at == 0 ? ended.contains(grant.id) : MayHonour(grant));
  });
}

bool Revocations::MayHonour(const Export& revoked) const {
  if (revoked.holder != context_.self())
    return !context_.peers.IsPast(revoked.holder, revoked.revoked_at);
  return context_.graph().imports().contains(revoked.id) &&
         !context_.graph().capabilities().at(revoked.id).expired(BootNow());
}

// The hosts that may still honour one. It adds each holder to `needed`, with the position that
// it has to commit.
Members Revocations::Honouring(const Ids& ids, std::map<MemberId, Position>& needed) const {
  Members honouring = BehindReset();
  for (const auto& [id, grant] : context_.ledger().exports) {
    if (!IsUnder(grant, ids)) continue;
    needed[grant.holder] = std::max(needed[grant.holder], grant.revoked_at);
    if (grant.revoked_at == 0 || MayHonour(grant)) honouring.insert(grant.holder);
  }
  return honouring;
}

// If an offer may still arrive in the log, this appends even an empty ending, to take its position.
void Revocations::Revoke(const Ids& ids, const Done<AffectedHosts>& done) {
  const auto durability =
      std::make_shared<DurabilityCheck>(context_.replica, context_.peers, ids, EndedHere());
  const auto plan = [this, ids, durability]() -> Plan {
    durability->TrackExports();
    Ending ending;
    for (const auto& [id, grant] : context_.ledger().exports) {
      if (grant.revoked_at == 0 && IsUnder(grant, ids)) ending.revoked.push_back(id);
    }
    if (ending.revoked.empty() && !context_.replica.HasPendingOffer(ids)) return std::nullopt;
    return ending;
  };
  const auto await = [this, ids, durability, done](const Result<>& appended) {
    if (!appended) return done(Failure(appended.error()));
    const auto needed = std::make_shared<std::map<MemberId, Position>>();
    const auto pending = [this, ids, durability, needed] {
      Members members = Honouring(ids, *needed);
      members.merge(durability->Missing());
      return members;
    };
    waiter_.Await(pending, waiter_.Timeout(), [this, needed, done](const Result<>& reached) {
      done(reached.map([&] { return waiter_.Classify(*needed); }));
    });
  };
  if (!plan().value_or(std::nullopt)) return await({});
  session_.Propose({.plan = plan, .done = await, .urgent = true});
}

}  // namespace capfence::fleet
