// Who must know of a revocation before it returns. A holder that has lapsed asks only its givers
// when it is back, so one of those has to know, in a way that no restore of etcd undoes.
#pragma once

#include "fleet/peers.h"

namespace capfence::fleet {

class DurabilityCheck {
 public:
  // It is about the exports that are, or descend from, any of `ids`. Those that are no exports are
  // this host's own, and revoked. `ended_here` are the exports that have ended in this host's
  // graph.
  DurabilityCheck(const Replica& replica, const Peers& peers, Ids ids, const Ids& ended_here);

  // Takes note of the exports, since the ledger may forget them before the wait is over.
  void TrackExports();
  // The holders and givers of those that a holder could honour again after a restore.
  Members Missing();

 private:
  struct Ended {
    Export grant;
    bool is_listed = true;  // In the ledger.
  };

  bool IsDurable(const Ended& ended) const;

  const Replica& replica_;
  const Peers& peers_;
  Ids ids_;
  Ids own_;  // This host's state store has these as ended.
  std::map<CapabilityId, Ended> ended_;
};

}  // namespace capfence::fleet
