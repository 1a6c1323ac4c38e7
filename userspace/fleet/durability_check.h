// Checks that a revocation would survive a restore of etcd. A holder that has lapsed asks only its
// givers when it is back, so either the holder or one of those must have the revocation on its
// disk.
#pragma once

#include "fleet/peers.h"

namespace capfence::fleet {

class DurabilityCheck {
 public:
  // It covers the exports that are, or descend from, any of `ids`. An id that is no export is a
  // revoked capability of this host. `ended_here` are the exports that have ended in its graph.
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
