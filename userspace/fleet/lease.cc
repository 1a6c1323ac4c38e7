#include "fleet/lease.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace capfence::fleet {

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

// Other hosts take `committed` to mean that the log has every revocation that this host knows of.
// If the status gives no problem, they also take it that this host will still know after a restart.
void LeaseRenewer::AddStatus(Transaction& sync, std::string problem) {
  if (!applier_.HasUnloggedRevocation()) reported_ = applier_.committed();
  const Result<> saved = context_.replica.Save();
  if (problem.empty() && !saved) problem = saved.error().detail;
  const Status status{.member = context_.self(),
                      .committed = reported_,
                      .epoch = context_.graph().epochs().Latest().number,
                      .problem = std::move(problem),
                      .needs_snapshot = log_.needs_snapshot(),
                      .seen = context_.replica.head(),
                      .created = key_.created,
                      .writes = key_.writes + 1};
  const std::string name = context_.keys.Host(context_.self());
  sync.IfChangedAt(name, key_.changed);
  sync.then.Put(name, context_.Sign("status", status));
  sync.otherwise.Get(name);
}

void LeaseRenewer::OnStatusWritten(Revision revision) {
  if (key_.writes++ == 0) {  // The first status can't name the key's creation, so write another.
    key_.created = revision;
    context_.SyncNow();
  }
  key_.changed = revision;
  context_.replica.NoteRenewal(revision);
}

void LeaseRenewer::Renew(BootTime asked) {
  if (!context_.HoldsLease()) {
    if (!Recover(asked)) {
      context_.ScanInNextSync();
      context_.next_sync = std::min(context_.next_sync, BootNow() + context_.sync_interval() / 4);
      return;
    }
    context_.lease_held_since = BootNow();
  }
  recovery_.reset();
  context_.controller.ExtendLease(asked + context_.lease());
}

// Returns whether this host now holds nothing that could have been revoked during the lapse.
bool LeaseRenewer::Recover(BootTime asked) {
  const BootTime now = BootNow();
  if (!recovery_ || recovery_->IsOutdated(context_.replica, now))
    recovery_.emplace(context_.lease(), now);
  recovery_->NoteStatus(asked);
  const LapseRecovery::Verdict verdict =
      recovery_->Evaluate(context_.replica, context_.peers, applier_.Givers(), now);
  if (verdict.needs_challenge) SendChallenge();
  if (!verdict.awaited.empty()) {
    awaited_hosts_ = ListNames(NamesOf(context_.ledger(), verdict.awaited));
    return false;
  }
  if (!applier_.DropImportsOf(verdict.silent)) return false;
  for (const std::string& host : NamesOf(context_.ledger(), verdict.silent)) {
    spdlog::warn("there is no word from {} after a lapse, so what came from it has ended", host);
    context_.Report("giver_silent", host);
  }
  return true;
}

void LeaseRenewer::SendChallenge() {
  if (std::exchange(sending_challenge_, true)) return;
  const auto done = [this, began = recovery_->began()](const Result<>& appended) {
    sending_challenge_ = false;
    const Member* own = context_.replica.own_entry();
    if (!appended || own == nullptr || !recovery_ || recovery_->began() != began) return;
    if (const std::optional<Mark> mark = context_.replica.MarkAt(own->wrote_at))
      recovery_->NoteChallenge(*mark, BootNow());
  };
  log_.Propose({.plan = []() -> Plan { return Inquiry(); }, .done = done, .urgent = true});
}

}  // namespace capfence::fleet
