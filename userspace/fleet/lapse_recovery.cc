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

void LapseRecovery::NoteChallenge(Mark mark, BootTime now) {
  challenge_ = std::move(mark);
  challenged_at_ = now;
}

bool LapseRecovery::IsOutdated(const Replica& replica, BootTime now) const {
  return now >= in_touch_until_ || (challenge_ && !replica.Includes(*challenge_));
}

// No status from before the challenge can name its hash, however etcd came to hold that status.
bool LapseRecovery::HasConfirmed(const Replica& replica, const Peers::Peer& giver) const {
  return challenge_ && giver.status && giver.status->committed.position >= challenge_->position &&
         replica.Includes(giver.status->committed);
}

// A challenge on a restored log would fork it, so each giver first gets the time to repair that.
LapseRecovery::Verdict LapseRecovery::Evaluate(const Replica& replica, const Peers& peers,
                                               const Members& givers, BootTime now) {
  const auto& members = replica.ledger().members;
  Verdict verdict;
  Members to_challenge;
  for (const auto& [id, member] : members) {
    const Peers::Peer& peer = peers.Of(id);
    if (peer.status && replica.Lacks(peer.status->seen)) verdict.awaited.insert(id);
  }
  for (const MemberId id : givers) {
    const Peers::Peer& peer = peers.Of(id);
    if (HasConfirmed(replica, peer)) continue;
    const Revision first = first_seen_.try_emplace(id, peer.changed).first->second;
    if (peer.status && peer.changed != first) active_.insert(id);
    const BootTime span =
        members.contains(id) ? std::max(lease_, WithDrift(members.at(id).lease_ms)) : 0;
    if (!active_.contains(id)) {
      (now < began_ + span ? verdict.awaited : verdict.silent).insert(id);
    } else if (!challenge_) {
      to_challenge.insert(id);
    } else {  // It may first have to wait out another host's lease, for a binding.
      (now < challenged_at_ + 2 * span ? verdict.awaited : verdict.silent).insert(id);
    }
  }
  verdict.needs_challenge = verdict.awaited.empty() && !to_challenge.empty();
  verdict.awaited.merge(to_challenge);
  return verdict;
}

}  // namespace capfence::fleet
