// The part of Fleet that carries a revocation to the hosts that hold its descendants.
#include <algorithm>

#include "fleet/durability_check.h"
#include "fleet/fleet.h"

namespace capfence::fleet {

// What this host holds and has ended itself, no other needs to confirm.
bool Fleet::Concerns(const Ids& ids) const {
  return replica_.HasPendingOffer(ids) || !Unreset().empty() ||
         std::ranges::any_of(ledger().exports, [&](const auto& entry) {
           const Export& grant = entry.second;
           return IsUnder(grant, ids) &&
                  (grant.holder != replica_.self() || graph_.imports().contains(grant.id));
         });
}

// These may hold what this host gave in a history that is lost.
Members Fleet::Unreset() const {
  if (replica_.lost_history()) return {replica_.self()};
  const std::optional<Replica::Reset>& reset = replica_.reset();
  if (!reset) return {};
  if (session_.peers().scanned_at() < reset->since + WithDrift(reset->lost_lease_ms))
    return {replica_.self()};
  return Behind(reset->position);
}

size_t Fleet::CountLive(const Ids& ids) const {
  return std::ranges::count_if(ledger().exports, [&](const auto& entry) {
    const Export& grant = entry.second;
    const auto own = graph_.capabilities().find(grant.id);
    return grant.revoked_at == 0 && IsUnder(grant, ids) &&
           (own == graph_.capabilities().end() || !own->second.revoked());
  });
}

bool Fleet::MayHonour(const Export& revoked) const {
  if (revoked.holder != replica_.self())
    return !session_.peers().IsPast(revoked.holder, revoked.revoked_at);
  return graph_.imports().contains(revoked.id) &&
         !graph_.capabilities().at(revoked.id).expired(BootNow());
}

// `needed` gathers each holder, and the position that it has to pass.
Members Fleet::Honouring(const Ids& ids, std::map<MemberId, Position>& needed) const {
  Members honouring = Unreset();
  for (const auto& [id, grant] : ledger().exports) {
    if (!IsUnder(grant, ids)) continue;
    needed[grant.holder] = std::max(needed[grant.holder], grant.revoked_at);
    if (grant.revoked_at == 0 || MayHonour(grant)) honouring.insert(grant.holder);
  }
  return honouring;
}

// Any record settles an offer that is in doubt, by taking its position.
void Fleet::Revoke(const Ids& ids, const Done<AffectedHosts>& done) {
  const auto durability =
      std::make_shared<DurabilityCheck>(replica_, session_.peers(), ids, EndedHere());
  const auto plan = [this, ids, durability]() -> Plan {
    durability->TrackExports();
    Ending ending;
    for (const auto& [id, grant] : ledger().exports) {
      if (grant.revoked_at == 0 && IsUnder(grant, ids)) ending.revoked.push_back(id);
    }
    if (ending.revoked.empty() && !replica_.HasPendingOffer(ids)) return std::nullopt;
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
    Await(pending, session_.patience(), [this, needed, done](const Result<>& reached) {
      done(reached.map([&] { return SpreadOf(*needed); }));
    });
  };
  if (!plan().value_or(std::nullopt)) return await({});
  session_.Propose({.plan = plan, .done = await, .urgent = true});
}

// Tells the fleet of what has ended here with no request to wait for it, as a `run` does.
void Fleet::Tidy() {
  const BootTime now = BootNow();
  const bool is_due = now >= next_tidy_;
  const std::pair state(graph_.fence(), replica_.head().position);
  if (tidying_ || !session_.can_revoke() || (!is_due && state == tidied_)) return;
  tidied_ = state;
  if (is_due) next_tidy_ = now + session_.beat();
  ShareFirstEpoch();
  const auto plan = [this, is_due]() -> Plan {
    Ending ending = applier_.PlanCleanup(session_.peers(), is_due, session_.beat());
    if (ending.revoked.empty() && ending.forgotten.empty()) return std::nullopt;
    return ending;
  };
  if (tidying_ || !plan().value_or(std::nullopt)) return;
  tidying_ = true;
  session_.Propose(
      {.plan = plan, .done = [this](const Result<>&) { tidying_ = false; }, .urgent = true});
}

}  // namespace capfence::fleet
