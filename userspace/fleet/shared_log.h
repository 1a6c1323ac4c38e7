// This host's reads of the log in etcd, and its appends to it. It keeps the replica level with that
// log. If the two can't be joined up, it reloads the replica, or repairs etcd from the replica.
#pragma once

#include "fleet/outbox.h"
#include "fleet/snapshot_uploader.h"

namespace capfence::fleet {

using Plan = Result<std::optional<Body>>;  // A record's body, or nothing if no record is needed.

// A record that this host is waiting to append.
struct Proposal {
  std::function<Plan()> plan;  // Called again before each attempt, with the ledger up to date.
  Done<> done;
  bool urgent = false;  // It goes before all that are not.
  uint64_t nonce = RandomNumber() | 1;
  BootTime deadline = 0;
  bool sent = false;
};

class SharedLog {
 public:
  // A read of the head, and of at most `most` records after position `from`.
  struct Read {
    size_t head_step = 0;
    size_t records_step = 0;
    Position from = 0;
    size_t most = 0;
  };

  SharedLog(Context& context, Applier& applier, EtcdLink& link, Outbox& outbox,
            SnapshotUploader& uploader)
      : context_(context), applier_(applier), link_(link), outbox_(outbox), uploader_(uploader) {}

  Read AddRead(Steps& steps) const;
  void OnRead(const Outcome& outcome, const Read& read);
  void OnWatch(const std::vector<Entry>& entries);
  void CatchUp();  // Commits the ledger, and acknowledges that.
  // Whether the watch has failed to deliver what the log already had at the previous call.
  bool CheckWatchStalled();

  void Propose(Proposal proposal);
  // Fails those that have waited for three leases. `problem` gives the cause, if one is known.
  void ExpireProposals(const std::function<std::string()>& problem);

  // Each of these starts at most one transaction.
  void Reload();
  void ContinueRepair();
  void AppendNextProposal();
  void TryJoin();

  // Whether etcd's log was the replica's, at the latest read.
  bool is_current() const { return current_; }
  void MarkNotCurrent() { current_ = false; }
  bool must_reload() const { return must_reload_; }
  bool needs_snapshot() const { return needs_snapshot_; }  // A reload has failed.
  const std::string& error() const { return error_; }
  const std::string& join_error() const { return join_error_; }
  void OnJoined() { join_error_.clear(); }

 private:
  void Ingest(const std::vector<Entry>& entries);  // Takes those that come next in the log.
  void ScheduleReplies(const std::vector<Record>& records);
  void OnReload(const Outcome& outcome);

  void FinishProposal(uint64_t nonce, const Result<>& result);  // Ignores an unknown nonce.
  std::string WhyNotJoin() const;
  MemberId MemberRemovedBy(const Body& body) const;
  Result<> Append(uint64_t nonce, Body body);

  Context& context_;
  Applier& applier_;
  EtcdLink& link_;
  Outbox& outbox_;
  SnapshotUploader& uploader_;
  bool current_ = false;
  bool must_reload_ = false;
  bool needs_snapshot_ = false;
  std::string error_;
  std::string watched_key_;  // The latest that the watch has delivered.
  Position checked_position_ = 0;
  std::deque<Proposal> proposals_;
  std::string join_error_;
};

}  // namespace capfence::fleet
