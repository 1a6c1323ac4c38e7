// Decides when a host whose lease has lapsed may have another. etcd may be showing it a log that
// lacks a revocation, so it appends a new record, the challenge, and keeps only the imports whose
// givers confirm that they have committed it. docs/internals/fleet-protocol.md gives the argument.
#pragma once

#include "fleet/peers.h"

namespace capfence::fleet {

// The hosts that gave an export, and its ancestors.
Members GiversOf(const Ledger& ledger, CapabilityId id);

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

}  // namespace capfence::fleet
