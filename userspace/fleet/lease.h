// The two halves of a renewal: this host writes its status to etcd, and then extends its lease.
#pragma once

#include "fleet/applier.h"
#include "fleet/proposals.h"

namespace capfence::fleet {

// Decides when a host whose lease has lapsed may have another. etcd may be showing it a log that
// lacks a revocation, so it appends a new record, the challenge, and keeps only the imports whose
// givers confirm that they have committed it. docs/internals/fleet-protocol.md gives the argument.
class LapseRecovery {
 public:
  struct Verdict {
    Members awaited;  // There is no lease until this is empty.
    Members silent;   // What came from or through these has to be revoked first.
    bool needs_challenge = false;
  };

  LapseRecovery(BootTime lease, BootTime now) : lease_(lease), began_(now) {}

  BootTime began() const { return began_; }
  // This host has written its status, in a transaction begun at `asked`.
  void NoteStatus(BootTime asked) { in_touch_until_ = asked + lease_; }
  // `mark` is a record that this host has appended since it began.
  void NoteChallenge(Mark mark, BootTime now);
  // Whether it has to start over: it was out of touch for another lease, or its challenge is lost.
  bool IsOutdated(const Replica& replica, BootTime now) const;

  Verdict Evaluate(const Replica& replica, const Peers& peers, const Members& givers, BootTime now);

 private:
  bool HasConfirmed(const Replica& replica, const Peers::Peer& giver) const;

  BootTime lease_;
  BootTime began_;
  BootTime in_touch_until_ = 0;
  std::map<MemberId, Revision> first_seen_;  // Of each giver's status key.
  Members active_;                           // Those that have written a status since.
  std::optional<Mark> challenge_;
  BootTime challenged_at_ = 0;
};

class StatusWriter {
 public:
  StatusWriter(Context& context, const Applier& applier) : context_(context), applier_(applier) {}

  // The transaction then fails, and reads the key, unless the key is as this host last saw it.
  void AddWrite(Transaction& sync, std::string problem, bool needs_snapshot);
  void OnWritten(Revision revision);
  void OnConflict(const Outcome& outcome) { key_ = outcome.One(0); }

 private:
  Context& context_;
  const Applier& applier_;
  Entry key_;      // As etcd last had it.
  Mark reported_;  // What the status says is committed.
};

class LeaseRenewer {
 public:
  LeaseRenewer(Context& context, Applier& applier, ProposalQueue& proposals)
      : context_(context), applier_(applier), proposals_(proposals) {}

  // A sync that began at `asked` has written the status, and all that it read is committed.
  void Renew(BootTime asked);

  BootTime held_since() const { return held_since_; }  // With no lapse that this daemon knows of.
  bool is_recovering() const { return recovery_.has_value(); }
  const std::string& awaited_hosts() const { return awaited_hosts_; }  // While it is recovering.

 private:
  bool Recover(BootTime asked);
  void SendChallenge();

  Context& context_;
  Applier& applier_;
  ProposalQueue& proposals_;
  BootTime held_since_ = BootNow();
  std::optional<LapseRecovery> recovery_;
  std::string awaited_hosts_;
  bool sending_challenge_ = false;
};

}  // namespace capfence::fleet
