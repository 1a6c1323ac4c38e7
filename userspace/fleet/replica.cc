#include "fleet/replica.h"

#include <algorithm>

namespace capfence::fleet {
namespace {

constexpr size_t kHashesKept = 4096;
constexpr size_t kMostJournalRecords = 256;

}  // namespace

Result<Replica> Replica::Open(Signer signer, const std::string& journal_path, MemberId self) {
  CF_ASSIGN(Journal journal, Journal::Open(journal_path));
  CF_ASSIGN(Journal::Contents contents, journal.Load());
  Replica replica(std::move(signer), std::move(journal), self);
  CF_ASSIGN(replica.ledger_, replica.Replay(contents.snapshot, contents.records));
  const std::string& last = contents.records.empty() ? contents.snapshot : contents.records.back();
  const bool whole = contents.records.empty() ? last.empty() || replica.head().position != 0
                                              : Signer::MacOf(last) == replica.head().hash;
  if (!whole) {
    return Fail(Code::kBadRequest,
                "{} is damaged, or is of a fleet with another key or prefix. To join afresh, run "
                "`capfenced --unload` and delete it",
                journal_path);
  }
  replica.hashes_ = {replica.head().hash};
  replica.earlier_renewal_ = contents.renewal;
  replica.pending_offer_ = std::move(contents.pending_offer);
  replica.journal_records_ = contents.records.size();
  return replica;
}

const Member* Replica::own_entry() const {
  const auto found = ledger_.members.find(self_);
  return found != ledger_.members.end() ? &found->second : nullptr;
}

bool Replica::Lacks(const Mark& mark) const {
  return mark.position > head().position || MarkAt(mark.position).value_or(mark) != mark;
}

std::optional<Mark> Replica::MarkAt(Position position) const {
  const Position age = head().position - position;
  if (position > head().position || age >= hashes_.size()) return std::nullopt;
  return Mark{position, hashes_[hashes_.size() - 1 - age]};
}

Result<std::optional<Record>> Replica::Advance(Ledger& ledger, std::string_view signed_text) const {
  const std::optional<std::string_view> text = signer_.Verify("record", signed_text);
  if (!text) return std::nullopt;
  CF_ASSIGN(Record record, Decode<Record>(*text));
  if (record.position != ledger.head.position + 1 || record.previous != ledger.head.hash) {
    return std::nullopt;
  }
  Apply(ledger, record, std::string(Signer::MacOf(signed_text)));
  return record;
}

Result<Ledger> Replica::Replay(std::string_view snapshot,
                               std::span<const std::string> records) const {
  Ledger ledger;
  if (const auto text = signer_.Verify("snapshot", snapshot)) {
    CF_ASSIGN(ledger, Decode<Ledger>(*text));
  }
  for (const std::string& signed_text : records) CF_TRY(Advance(ledger, signed_text));
  return ledger;
}

// A journal that can't be written must not hold up a revocation.
Result<std::optional<Record>> Replica::Take(std::string_view signed_text) {
  CF_ASSIGN(std::optional<Record> record, Advance(ledger_, signed_text));
  if (!record) return record;
  hashes_.push_back(head().hash);
  if (hashes_.size() > kHashesKept) hashes_.pop_front();
  const Join* join = record->author == self_ ? std::get_if<Join>(&record->body) : nullptr;
  if (join != nullptr && join->lost_history) {
    lost_history_ = false;
    reset_ = reset_.value_or(Reset());
    reset_->position = record->position;
  }
  saved_ = saved_ && ++journal_records_ <= kMostJournalRecords && journal_.Add(signed_text);
  std::ignore = Save();
  return record;
}

Result<> Replica::Reload(std::string_view snapshot, std::span<const std::string> records,
                         const Mark& target) {
  CF_ASSIGN(Ledger loaded, Replay(snapshot, records));
  if (loaded.head != target || target.position < head().position) {
    return Fail(Code::kSystem, "the fleet's log should reach position {}, but is damaged after {}",
                target.position, loaded.head.position);
  }
  lost_history_ = lost_history_ || LosesHistory(loaded);
  NoteLostExports(loaded);
  ledger_ = std::move(loaded);
  hashes_ = {head().hash};
  saved_ = false;
  std::ignore = Save();
  return {};
}

bool Replica::LosesHistory(const Ledger& loaded) const {
  const Member* before = own_entry();
  const auto after = loaded.members.find(self_);
  if (before != nullptr && after != loaded.members.end() &&
      (after->second.wrote_at < before->wrote_at ||
       (after->second.wrote_at == before->wrote_at &&
        after->second.wrote_nonce != before->wrote_nonce))) {
    return true;
  }
  return std::ranges::any_of(loaded.exports, [&](const auto& entry) {
    const auto& [id, grant] = entry;
    if (grant.revoked_at != 0 || IsLive(ledger_, id)) return false;
    // One of its own that it does not list has been forgotten, as by the holder's removal.
    return ledger_.exports.contains(id) || (grant.giver == self_ && !HasPendingOffer({id}));
  });
}

// A ledger can't tell an export that has ended from one whose offer is lost.
void Replica::NoteLostExports(const Ledger& loaded) {
  Ids given;
  for (const auto& [id, grant] : ledger_.exports) {
    if (grant.giver == self_) given.insert(id);
  }
  for (const auto& [id, grant] : ledger_.exports) {
    if (loaded.exports.contains(id) || !IsUnder(grant, given)) continue;
    Reset& reset = reset_ ? *reset_ : reset_.emplace(Reset());
    reset.lost_exports = true;
    const auto holder = ledger_.members.find(grant.holder);
    if (holder != ledger_.members.end() && !loaded.members.contains(grant.holder))
      reset.lost_lease_ms = std::max(reset.lost_lease_ms, holder->second.lease_ms);
  }
  if (!reset_) return;
  reset_->position = loaded.head.position;
  reset_->since = BootNow();
}

void Replica::EndReset() {
  reset_.reset();
  std::ignore = Save();
}

std::string Replica::SignNextRecord(uint64_t nonce, Body body) const {
  return signer_.Sign(
      "record", Encode(Record{head().position + 1, head().hash, self_, nonce, std::move(body)}));
}

// After a reload that lost records, the journal keeps the old ledger until the other hosts have
// heard of the loss, so that a restart detects it again.
Result<> Replica::Save() {
  if (saved_) return {};
  if (lost_history_) return Fail(Code::kUnconfirmed, "this host has yet to report lost records");
  if (reset_ && reset_->lost_exports)
    return Fail(Code::kUnconfirmed, "this host has reloaded the log, and waits for the others");
  CF_TRY(journal_.Replace(SignSnapshot()));
  journal_records_ = 0;
  saved_ = true;
  return {};
}

Result<> Replica::NotePendingOffer(const Export& grant) {
  CF_TRY(Save());
  if (pending_offer_.position <= head().position) pending_offer_ = {head().position + 1};
  pending_offer_.ids.insert(grant.id);
  pending_offer_.ids.insert(grant.ancestors.begin(), grant.ancestors.end());
  return journal_.SetPendingOffer(pending_offer_);
}

bool Replica::HasPendingOffer(const Ids& ids) const {
  return pending_offer_.position > head().position &&
         std::ranges::any_of(pending_offer_.ids, [&](CapabilityId id) { return ids.contains(id); });
}

}  // namespace capfence::fleet
