#include "fleet/peers.h"

#include <algorithm>

namespace capfence::fleet {

BootTime WithDrift(uint64_t lease_ms) { return lease_ms * 1'100'000; }

void Peers::NoteRevision(Revision revision, BootTime now, BootTime span) {
  constexpr BootTime kReadings = 100;
  if (!readings_.empty() && revision < readings_.back().first) ForgetRevisions();
  if (readings_.empty() || now - readings_.back().second >= span / kReadings) {
    readings_.emplace_back(revision, now);
  }
  while (readings_.size() > 1 && now - readings_[1].second >= span) readings_.pop_front();
}

void Peers::ForgetRevisions() {
  readings_.clear();
  for (auto& [id, peer] : peers_) {
    peer.changed = 0;
    peer.lapsed = false;
  }
}

void Peers::ForgetPositions() {
  for (auto& [id, peer] : peers_) peer.committed = peer.saved = peer.must_commit = 0;
}

BootTime Peers::TimeOf(Revision revision, BootTime now) const {
  const auto reading =
      std::ranges::find_if(readings_, [&](const auto& one) { return one.first >= revision; });
  return reading != readings_.end() ? reading->second : now;
}

// A lease runs from before the write that renewed it. So if a key has kept its revision for a whole
// lease, that is over, and the next renewal will find the log at `position` or beyond.
void Peers::NoteScan(const Replica& replica, const Statuses& statuses, Position position,
                     BootTime asked, BootTime now) {
  const auto& members = replica.ledger().members;
  scanned_at_ = asked;
  std::erase_if(peers_, [&](const auto& peer) { return !members.contains(peer.first); });
  for (const auto& [id, member] : members) {
    Peer& peer = peers_[id];
    const auto found = statuses.find(id);
    const Revision changed = found != statuses.end() ? found->second.first : 0;
    if (std::exchange(peer.changed, changed) != changed) peer.changed_by = TimeOf(changed, now);
    // A key that is missing may have been written and deleted a moment ago.
    peer.lapsed = changed != 0 && asked >= peer.changed_by + WithDrift(member.lease_ms);
    if (peer.lapsed) peer.must_commit = position;
    peer.status = changed != 0 ? found->second.second : std::nullopt;
    if (!peer.status) continue;
    const Mark& committed = peer.status->committed;
    NoteClaim(replica, id, committed);
    if (peer.status->problem.empty() && replica.Includes(committed))
      peer.saved = std::max(peer.saved, committed.position);
  }
}

void Peers::NoteClaim(const Replica& replica, MemberId member, const Mark& committed) {
  if (!replica.ledger().members.contains(member)) return;
  Peer& peer = peers_[member];
  if (replica.Includes(committed)) {
    peer.committed = std::max(peer.committed, committed.position);
  } else if (committed.position > replica.head().position) {
    peer.claimed = committed;
  }
}

void Peers::CheckClaims(const Replica& replica) {
  for (auto& [id, peer] : peers_) {
    if (peer.claimed.position > peer.committed && replica.Includes(peer.claimed)) {
      peer.committed = peer.claimed.position;
    }
  }
}

const Peers::Peer& Peers::Of(MemberId member) const {
  static const Peer kUnknown;
  const auto found = peers_.find(member);
  return found != peers_.end() ? found->second : kUnknown;
}

}  // namespace capfence::fleet
