// Carries a revocation to the hosts that hold its descendants, and waits until it holds there.
#pragma once

#include "fleet/waiter.h"

namespace capfence::fleet {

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
