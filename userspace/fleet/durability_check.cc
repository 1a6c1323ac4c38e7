#include "fleet/durability_check.h"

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

}  // namespace capfence::fleet
