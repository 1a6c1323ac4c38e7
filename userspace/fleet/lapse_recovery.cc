#include "fleet/lapse_recovery.h"

#include <algorithm>

namespace capfence::fleet {

Members GiversOf(const Ledger& ledger, CapabilityId id) {
  const auto grant = ledger.exports.find(id);
  if (grant == ledger.exports.end()) return {};
  Members givers = {grant->second.giver};
  for (const CapabilityId ancestor : grant->second.ancestors) {
    const auto above = ledger.exports.find(ancestor);
    if (above != ledger.exports.end()) givers.insert(above->second.giver);
  }
  return givers;
}

void Comeback::NoteRollCall(Mark mark, BootTime now) {
  roll_call_ = std::move(mark);
  called_at_ = now;
}

bool Comeback::IsBroken(const Replica& replica, BootTime now) const {
  return now >= in_touch_until_ || (roll_call_ && !replica.Includes(*roll_call_));
}

// No status from before the roll call can name its hash, however etcd came to hold that status.
bool Comeback::HasVouched(const Replica& replica, const Peers::Peer& giver) const {
  return roll_call_ && giver.status && giver.status->committed.position >= roll_call_->position &&
         replica.Includes(giver.status->committed);
}

// A roll call on a restored log would fork it, so each giver first gets the time to repair that.
Comeback::Verdict Comeback::Judge(const Replica& replica, const Peers& peers, const Members& givers,
                                  BootTime now) {
  const auto& members = replica.ledger().members;
  Verdict verdict;
  Members to_call;
  for (const auto& [id, member] : members) {
    const Peers::Peer& peer = peers.Of(id);
    if (peer.status && replica.Lacks(peer.status->seen)) verdict.awaited.insert(id);
  }
  for (const MemberId id : givers) {
    const Peers::Peer& peer = peers.Of(id);
    if (HasVouched(replica, peer)) continue;
    const Revision first = first_seen_.try_emplace(id, peer.changed).first->second;
    if (peer.status && peer.changed != first) awake_.insert(id);
    const BootTime span =
        members.contains(id) ? std::max(lease_, WithDrift(members.at(id).lease_ms)) : 0;
    if (!awake_.contains(id)) {
      (now < began_ + span ? verdict.awaited : verdict.silent).insert(id);
    } else if (!roll_call_) {
      to_call.insert(id);
    } else {  // It may first have to wait out another host's lease, for a binding.
      (now < called_at_ + 2 * span ? verdict.awaited : verdict.silent).insert(id);
    }
  }
  verdict.needs_roll_call = verdict.awaited.empty() && !to_call.empty();
  verdict.awaited.merge(to_call);
  return verdict;
}

}  // namespace capfence::fleet
