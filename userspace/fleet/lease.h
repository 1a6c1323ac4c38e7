// The two halves of a renewal: this host writes its status to etcd, and then extends its lease.
#pragma once

#include "fleet/shared_log.h"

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

class LeaseRenewer {
 public:
  LeaseRenewer(Context& context, Applier& applier, SharedLog& log)
      : context_(context), applier_(applier), log_(log) {}

  // The transaction then fails, and reads the key, unless the key is as this host last saw it.
  void AddStatus(Transaction& sync, std::string problem);
  void OnStatusWritten(Revision revision);
  void OnStatusConflict(const Outcome& outcome) { key_ = outcome.One(0); }
  // A sync that began at `asked` has written the status, and all that it read is committed.
  void Renew(BootTime asked);

  bool is_recovering() const { return recovery_.has_value(); }
  const std::string& awaited_hosts() const { return awaited_hosts_; }  // While it is recovering.

 private:
  bool Recover(BootTime asked);
  void SendChallenge();

  Context& context_;
  Applier& applier_;
  SharedLog& log_;
  Entry key_;      // Of the status, as etcd last had it.
  Mark reported_;  // What the status says is committed.
  std::optional<LapseRecovery> recovery_;
  std::string awaited_hosts_;
  bool sending_challenge_ = false;
};

}  // namespace capfence::fleet
