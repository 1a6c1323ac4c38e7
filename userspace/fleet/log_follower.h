// Keeps the replica level with etcd's log, and acts on each new record. If the two can't be joined
// up, it reloads the replica from etcd, or repairs etcd from the replica.
#pragma once

#include "fleet/lease.h"
#include "fleet/outbox.h"
#include "fleet/snapshot_uploader.h"

namespace capfence::fleet {

class LogFollower {
 public:
  // A read of the head, and of at most `most` records after position `from`.
  struct Read {
    size_t head_step = 0;
    size_t records_step = 0;
    Position from = 0;
    size_t most = 0;
  };

  LogFollower(Context& context, Applier& applier, EtcdLink& link, ProposalQueue& proposals,
              Outbox& outbox, SnapshotUploader& uploader, const LeaseRenewer& lease)
      : context_(context),
        applier_(applier),
        link_(link),
        proposals_(proposals),
        outbox_(outbox),
        uploader_(uploader),
        lease_(lease) {}

  Read AddRead(Steps& steps) const;
  void OnRead(const Outcome& outcome, const Read& read);
  void OnLog(const std::vector<Entry>& entries);   // From the watch.
  void Ingest(const std::vector<Entry>& entries);  // Takes those that come next in the log.
  void CatchUp();                                  // Commits the ledger, and acknowledges that.
  // Whether the watch has failed to deliver what the log already had at the previous call.
  bool CheckWatchStalled();

  // Each of these starts a transaction.
  void Reload();
  void ContinueRepair();

  // Whether etcd's log was the replica's, at the latest read.
  bool is_current() const { return current_; }
  void MarkNotCurrent() { current_ = false; }
  bool must_reload() const { return must_reload_; }
  bool needs_snapshot() const { return needs_snapshot_; }  // A reload has failed.
  const std::string& error() const { return error_; }

 private:
  void ScheduleReplies(const std::vector<Record>& records);
  void OnNewRecords(const std::vector<Record>& records);
  void OnReload(const Outcome& outcome);

  Context& context_;
  Applier& applier_;
  EtcdLink& link_;
  ProposalQueue& proposals_;
  Outbox& outbox_;
  SnapshotUploader& uploader_;
  const LeaseRenewer& lease_;
  bool current_ = false;
  bool must_reload_ = false;
  bool needs_snapshot_ = false;
  std::string error_;
  std::string watched_key_;  // The latest that the watch has delivered.
  Position checked_position_ = 0;
};

}  // namespace capfence::fleet
