// The two halves of a renewal: this host writes its status to etcd, and then extends its lease.
#pragma once

#include "fleet/applier.h"
#include "fleet/lapse_recovery.h"
#include "fleet/proposals.h"

namespace capfence::fleet {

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
