// Carries a revocation to the hosts that hold its descendants, and waits until it holds there.
#pragma once

#include "fleet/waiter.h"

namespace capfence::fleet {

// Checks that a revocation would survive a restore of etcd. A holder that has lapsed asks only its
// givers when it is back, so either the holder or one of those must have the revocation on disk.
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

class Revocations {
 public:
  Revocations(const Context& context, const Applier& applier, Session& session, Waiter& waiter)
      : context_(context), applier_(applier), session_(session), waiter_(waiter) {}

  // These three are about the exports that are, or descend from, any of `ids`.
  bool Concerns(const Ids& ids) const;  // Whether another host may have to be told.
  size_t CountLive(const Ids& ids) const;
  void Revoke(const Ids& ids, const Done<AffectedHosts>& done);

  bool IsExport(CapabilityId id) const { return context_.ledger().exports.contains(id); }
  Ids EndedHere() const { return applier_.EndedHere(); }
  // How many exports that this host gave have ended here, and may still be honoured elsewhere.
  size_t CountUnconfirmed() const;
  // After a reload, these may still hold what this host gave in a history that is lost.
  Members BehindReset() const;

 private:
  bool MayHonour(const Export& revoked) const;
  Members Honouring(const Ids& ids, std::map<MemberId, Position>& needed) const;

  const Context& context_;
  const Applier& applier_;
  Session& session_;
  Waiter& waiter_;
};

}  // namespace capfence::fleet
