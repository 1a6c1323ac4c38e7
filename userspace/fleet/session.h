// This host's conversation with etcd, one transaction at a time: it follows the log, appends to
// it, and renews the lease. What a revocation can do without goes beside that, or after it.
// docs/fleet-protocol.md gives the argument.
#pragma once

#include <deque>

#include "fleet/applier.h"
#include "fleet/keys.h"
#include "fleet/lapse_recovery.h"

namespace capfence::fleet {

template <typename T = void>
using Done = std::function<void(Result<T>)>;

struct Proposal {
  // Asked anew before each attempt, with the ledger at the head. Nothing: no record is needed.
  std::function<Result<std::optional<Body>>()> plan;
  Done<> done;
  bool urgent = false;  // It goes before all that are not.
  uint64_t nonce = RandomNumber() | 1;
  BootTime deadline = 0;
  bool sent = false;
};

class Session {
 public:
  struct Hooks {
    std::function<void()> wake;  // Something has changed: call Step soon.
    std::function<void(const Message&)> answered;
  };

  Session(const FleetOptions& options, FleetService& controller, Replica& replica, Applier& applier,
          Etcd& etcd, Hooks hooks);

  // Starts the next transaction, if one is due and none is under way.
  void Step();
  void Propose(Proposal proposal);
  void Scan();     // Reads every host's status, soon.
  void CatchUp();  // For when the applier has stopped putting something off.

  const Peers& peers() const { return peers_; }
  BootTime lease() const { return options_.lease.count() * BootTime{1'000'000}; }
  BootTime beat() const { return lease() / 5; }
  BootTime patience() const;  // With other hosts, whose leases may be longer.
  bool is_linked() const { return link_error_.empty(); }
  bool is_member() const { return !NeedsJoin(); }
  bool can_revoke() const { return replica_.own_entry() != nullptr && !replica_.lost_history(); }
  bool has_started() const { return started_; }  // It is in touch, or knows why it is not.
  uint64_t scans() const { return scans_; }
  uint64_t failures() const { return failures_; }
  Position caught_up() const { return caught_up_; }
  std::string Problem() const;

 private:
  // More than this may be too much for etcd, or for the link, where a revocation is not.
  static constexpr size_t kSmallBytes = size_t{32} << 10;

  struct LogSteps {
    size_t head = 0;
    size_t records = 0;
    Position from = 0;
    size_t most = 0;
  };
  struct SyncSteps {
    BootTime asked = 0;
    bool writes_status = false;
    std::optional<size_t> hosts;
    LogSteps log;
    size_t inbox = 0;
    size_t letters = 0;
    std::string problem;
  };
  struct OutboxMessage {
    MemberId to = 0;
    uint64_t nonce = 0;
    std::string answer;
    size_t failures = 0;
  };
  struct Upload {
    Mark mark;
    std::string text;
    std::string prefix;
    size_t written = 0;
    Revision since = 0;                  // When the ledger was at `mark`.
    std::optional<Revision> wrong_head;  // Set if it is to replace a log that went backwards.
    size_t failures = 0;
    BootTime due = 0;  // Of the next part. kNever while one is on its way.
  };

  void Run(const Transaction& transaction, std::function<void(const Outcome&)> then,
           int timeouts = 1);
  void Note(std::string_view what);

  // In session.cc: the log.
  LogSteps ReadLog(Steps& steps) const;
  void Absorb(const Outcome& outcome, const LogSteps& steps);  // Sets `current_`.
  void Ingest(const std::vector<Entry>& entries);
  void React(const std::vector<Record>& news);
  void Finish(uint64_t nonce, const Result<>& result);
  void ExpireProposals();
  bool NeedsJoin() const;
  void TryJoin();
  void AppendNext();
  Result<> Append(uint64_t nonce, Body body);
  void OnLog(const std::vector<Entry>& entries);

  // In lease.cc: the lease and the statuses.
  Status NextStatus(const std::string& problem);
  void Sync();
  void OnSync(const Outcome& outcome, const SyncSteps& steps);
  void OnScan(const Outcome& outcome, const SyncSteps& steps);
  void SweepStrays();
  void Renew(BootTime asked);
  bool ComeBack(BootTime asked);
  void SendChallenge();
  std::string Trouble() const { return log_trouble_.empty() ? own_trouble_ : log_trouble_; }

  // In outbox.cc.
  void Post();
  void Send(OutboxMessage letter);
  void PutLetter(Steps& steps, const OutboxMessage& letter) const;
  size_t SendLetters(Steps& steps);
  void NoteSent(size_t letters);
  void OnLetters(const std::vector<Entry>& entries);

  // In snapshot_uploader.cc.
  void StartUpload(Revision since, std::optional<Revision> wrong_head);
  bool IsRepairing() const { return upload_ && upload_->wrong_head; }
  Transaction NextPart(const Upload& upload) const;
  void ContinueUpload();
  void OnPart(const Result<Outcome>& outcome);
  void ContinueRepair();
  void Reload();

  const FleetOptions& options_;
  FleetService& controller_;
  Replica& replica_;
  Applier& applier_;
  Etcd& etcd_;
  Hooks hooks_;
  Keys keys_;
  Peers peers_;

  bool busy_ = false;
  bool current_ = false;  // etcd's log was this replica's, when last asked.
  bool started_ = false;
  bool just_sent_ = false;
  BootTime rest_until_ = 0;
  BootTime next_sync_ = 0;
  BootTime next_scan_ = 0;
  uint64_t scans_ = 0;
  uint64_t failures_ = 0;
  size_t failures_in_a_row_ = 0;

  std::deque<Proposal> proposals_;
  Position caught_up_ = 0;
  Mark committed_;
  Mark vouched_;                       // What its status says of that.
  std::map<MemberId, Position> owed_;  // Who waits to hear that this host has committed how much.
  std::deque<OutboxMessage> outbox_;
  std::string watched_;        // The latest key of the log that its watch has given,
  Position should_watch_ = 0;  // and what it should have by now.

  BootTime leased_since_ = BootNow();  // With no break, as far as this daemon knows.
  Entry own_status_;                   // Its key, as etcd last had it.
  std::string unvouched_;              // The givers whose word it lacks, after a lapse.
  std::optional<LapseRecovery> recovery_;
  bool calling_roll_ = false;
  std::set<MemberId> unmarked_;     // They have no status key.
  std::set<MemberId> strays_;       // They were no members at the latest scan, and may have keys.
  std::set<MemberId> next_strays_;  // They may have keys, so the next scan checks their membership.
  Revision scanned_at_ = 0;
  std::optional<Upload> upload_;
  bool must_reload_ = false;
  bool needs_snapshot_ = false;
  Revision helped_at_ = 0;

  std::string link_error_ = "etcd has not answered yet";
  std::string log_trouble_;
  std::string own_trouble_;
  std::string join_trouble_;
  std::string reported_trouble_;
};

}  // namespace capfence::fleet
