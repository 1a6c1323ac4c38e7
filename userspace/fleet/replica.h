// This host's view of the log. It takes only what is authentic and comes next, and its position
// never falls, across restarts too.
#pragma once

#include <deque>
#include <span>

#include "fleet/journal.h"
#include "fleet/signer.h"

namespace capfence::fleet {

class Replica {
 public:
  static Result<Replica> Open(Signer signer, const std::string& journal_path, MemberId self);

  const Signer& signer() const { return signer_; }
  const Ledger& ledger() const { return ledger_; }
  const Mark& head() const { return ledger_.head; }
  MemberId self() const { return self_; }
  const Member* own_entry() const;  // Null unless it is a member.
  // Whether `mark` is known to be in this history. One that is long past is not.
  bool Includes(const Mark& mark) const { return MarkAt(mark.position) == mark; }
  bool Lacks(const Mark& mark) const;  // It is further on, or known to be of another history.
  std::optional<Mark> MarkAt(Position position) const;

  // Gives the record, if it was the next. Fails only for an authentic one that can't be read.
  Result<std::optional<Record>> Take(std::string_view signed_text);
  // Starts over from a snapshot, which may be empty, and the records around it. They must lead to
  // `target`, which must be no earlier than the head.
  Result<> Reload(std::string_view snapshot, std::span<const std::string> records,
                  const Mark& target);
  // Whether a reload has dropped a record of this host's, or a revocation, and this host has not
  // yet joined again to report that.
  bool lost_history() const { return lost_history_; }

  // After a reload, other hosts may hold exports of this one that the ledger does not list. Its
  // revocations then wait until the reset is over.
  struct Reset {
    Position position = 0;  // Every member has to pass this.
    // The longest lease of those that are no longer members, and since when that is known.
    uint64_t lost_lease_ms = 0;
    BootTime since = 0;
    bool lost_exports = false;  // Only the journal still lists them.
  };
  const std::optional<Reset>& reset() const { return reset_; }
  void EndReset();

  // The revision of this host's latest status, and what that was when the daemon started.
  void NoteRenewal(uint64_t revision) { std::ignore = journal_.SetRenewal(revision); }
  uint64_t earlier_renewal() const { return earlier_renewal_; }

  std::string SignNextRecord(uint64_t nonce, Body body) const;
  std::string SignSnapshot() const { return signer_.Sign("snapshot", Encode(ledger_)); }

  // Fails unless a restart would find all of this, and so could revoke all that it lists.
  Result<> Save();
  bool is_saved() const { return saved_; }
  // For an offer that is about to be sent.
  Result<> NotePendingOffer(const Export& grant);
  bool HasPendingOffer(const Ids& ids) const;

 private:
  Replica(Signer signer, Journal journal, MemberId self)
      : signer_(std::move(signer)), journal_(std::move(journal)), self_(self) {}

  Result<std::optional<Record>> Advance(Ledger& ledger, std::string_view signed_text) const;
  bool LosesHistory(const Ledger& loaded) const;
  void NoteLostExports(const Ledger& loaded);
  Result<Ledger> Replay(std::string_view snapshot, std::span<const std::string> records) const;

  Signer signer_;
  Journal journal_;
  MemberId self_;
  uint64_t earlier_renewal_ = 0;
  Ledger ledger_;
  std::deque<std::string> hashes_;  // Of the latest positions, up to the head.
  PendingOffer pending_offer_;
  size_t journal_records_ = 0;
  bool saved_ = true;
  bool lost_history_ = false;
  std::optional<Reset> reset_;
};

}  // namespace capfence::fleet
