// This host's exchange with etcd. It chooses which transaction goes next, and runs the periodic
// sync that renews the lease. docs/internals/fleet-protocol.md explains the protocol.
#pragma once

#include "fleet/lease.h"

namespace capfence::fleet {

class Session {
 public:
  // `on_answer` gets each message that answers one of this host's records.
  Session(Context& context, Applier& applier, std::function<void(const Message&)> on_answer);

  // Starts the next transaction, if one is due and none is under way.
  void Step();
  void Propose(Proposal proposal) { log_.Propose(std::move(proposal)); }
  void CatchUp() { log_.CatchUp(); }  // For when the applier no longer defers a binding.

  bool is_linked() const { return link_.error().empty(); }
  bool has_started() const;  // It is in touch with the fleet, or knows why it is not.
  uint64_t scans() const { return scans_; }
  uint64_t failures() const { return link_.failures(); }
  std::string Problem() const;  // Empty if there is none.
  Result<> CheckLease() const;

 private:
  struct SyncRequest {
    BootTime asked = 0;
    std::string error;  // The CatchUpError at that time.
    bool writes_status = false;
    SharedLog::Read log;
    size_t inbox_step = 0;
    std::optional<size_t> hosts_step;  // Set for a scan.
    size_t messages = 0;
  };

  const std::string& CatchUpError() const;
  void Sync();
  void OnSync(const Outcome& outcome, const SyncRequest& request);
  void OnScan(const Outcome& outcome, const SyncRequest& request);
  void SendMessages();
  void OnMessagesSent(size_t count);
  void OnInbox(const std::vector<Entry>& entries);

  Context& context_;
  Applier& applier_;
  std::function<void(const Message&)> on_answer_;

  EtcdLink link_{context_, [this] { log_.MarkNotCurrent(); }};
  Outbox outbox_{context_, applier_, link_};
  SnapshotUploader uploader_{context_};
  SharedLog log_{context_, applier_, link_, outbox_, uploader_};
  LeaseRenewer lease_{context_, applier_, log_};

  bool proposals_go_next_ = false;  // So that a stream of syncs and messages can't starve them.
  bool synced_ = false;             // A sync has written a status, or found the log unusable.
  uint64_t scans_ = 0;
  std::string reported_error_;  // The CatchUpError in the latest status.
};

}  // namespace capfence::fleet
