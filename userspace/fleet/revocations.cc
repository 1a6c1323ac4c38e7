#include "fleet/revocations.h"

#include <algorithm>

namespace capfence::fleet {

DurabilityCheck::DurabilityCheck(const Replica& replica, const Peers& peers, Ids ids,
                                 const Ids& ended_here)
    : replica_(replica), peers_(peers), ids_(std::move(ids)) {
  for (const CapabilityId id : ids_) {
    if (!replica.ledger().exports.contains(id) || ended_here.contains(id)) own_.insert(id);
  }
  TrackExports();
}

void DurabilityCheck::TrackExports() {
  const Ledger& ledger = replica_.ledger();
  for (const auto& [id, grant] : ledger.exports) {
    if (IsUnder(grant, ids_)) ended_.try_emplace(id, Ended{grant});
  }
  for (auto& [id, ended] : ended_) {
    const auto listed = ledger.exports.find(id);
    ended.is_listed = listed != ledger.exports.end();
    Position& revoked_at = ended.grant.revoked_at;
    if (ended.is_listed) revoked_at = listed->second.revoked_at;
    if (!ended.is_listed && revoked_at == 0) revoked_at = ledger.head.position;
  }
}

// Another host counts only while the holder is still lapsed. One that has come back since may have
// had that host's confirmation before that host knew of the revocation.
bool DurabilityCheck::IsDurable(const Ended& ended) const {
  const Export& grant = ended.grant;
  if (grant.revoked_at == 0) return false;
  if (grant.holder == replica_.self() || IsUnder(grant, own_) ||
      peers_.HasCommitted(grant.holder, grant.revoked_at)) {
    return true;
  }
  const bool is_away = !ended.is_listed || peers_.Of(grant.holder).lapsed;
  const auto is_saved = [&](CapabilityId id) {
    const auto found = ended_.find(id);
    if (found == ended_.end() || found->second.grant.revoked_at == 0) return false;
    const Export& link = found->second.grant;
    if (link.giver == replica_.self()) return replica_.is_saved();
    return is_away && peers_.Of(link.giver).saved >= link.revoked_at;
  };
  return is_saved(grant.id) || std::ranges::any_of(grant.ancestors, is_saved);
}

Members DurabilityCheck::Missing() {
  TrackExports();
  Members missing;
  for (const auto& [id, ended] : ended_) {
    if (IsDurable(ended)) continue;
    const Export& grant = ended.grant;
    missing.insert(grant.holder);
    if (peers_.Of(grant.holder).lapsed && replica_.ledger().members.contains(grant.giver))
      missing.insert(grant.giver);
  }
  return missing;
}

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
