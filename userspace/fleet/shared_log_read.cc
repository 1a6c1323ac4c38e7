// The part of SharedLog that reads the log, and acts on each new record.
#include <spdlog/spdlog.h>

#include "fleet/shared_log.h"

namespace capfence::fleet {
namespace {

enum ReloadStep : size_t { kHeadStep, kSnapshotStep, kPartsStep, kLogStep };

}  // namespace

// After a failure it asks for one record, since a large reply may have been the cause.
SharedLog::Read SharedLog::AddRead(Steps& steps) const {
  constexpr size_t kRecordsPerRead = 64;
  const Keys& keys = context_.keys;
  const Position from = context_.position();
  const size_t most = link_.failures_in_a_row() == 0 ? kRecordsPerRead : 1;
  return {steps.Get(keys.Head()), steps.Get(keys.Log(from + 1), EndOf(keys.Log()), most), from,
          most};
}

// The watch may have taken the replica further while the read was on its way.
void SharedLog::OnRead(const Outcome& outcome, const Read& read) {
  Ingest(outcome.All(read.records_step));
  const Entry& entry = outcome.One(read.head_step);
  Result<Mark> head = Mark();
  if (const auto text = context_.replica.signer().Verify("head", entry.value)) {
    head = Decode<Mark>(*text);
  } else if (entry.changed != 0) {
    head = Fail(Code::kForged,
                "{} in etcd was not written with this fleet key: check --fleet-key and "
                "--etcd-prefix. Only if every host says this, delete it",
                context_.keys.Head());
  }
  current_ = head && head->position >= read.from && context_.replica.Includes(*head);
  if (current_) {
    error_.clear();
    needs_snapshot_ = false;
    if (uploader_.is_repairing()) uploader_.Cancel();
  } else if (!head) {
    error_ = head.error().detail;
  } else if (head->position < context_.position()) {
    error_ = fmt::format("etcd's log has gone back to position {}; restoring it to {}",
                         head->position, context_.position());
    if (!uploader_.is_repairing()) uploader_.StartRepair(entry.changed);
  } else if (context_.position() >= read.from + read.most) {  // There is more to read.
    context_.SyncNow();
  } else {
    must_reload_ = true;
  }
}

// A watch that has just begun, or that is ahead of the replica, has skipped records.
void SharedLog::OnWatch(const std::vector<Entry>& entries) {
  Ingest(entries);
  const std::string latest = context_.keys.Log(context_.position());
  watched_key_ = entries.empty() ? latest : entries.back().key;
  if (entries.empty() || watched_key_ > latest) context_.SyncNow();
  context_.wake();
}

bool SharedLog::CheckWatchStalled() {
  return watched_key_ < context_.keys.Log(std::exchange(checked_position_, context_.position()));
}

void SharedLog::Ingest(const std::vector<Entry>& entries) {
  std::vector<Record> records;
  for (const Entry& entry : entries) {
    if (entry.key != context_.keys.Log(context_.position() + 1)) continue;
    Result<std::optional<Record>> record = context_.replica.Take(entry.value);
    if (record && record->has_value()) records.push_back(*std::move(*record));
  }
  if (records.empty()) return;
  ScheduleReplies(records);
  CatchUp();
  context_.peers.CheckClaims(context_.replica);
  for (const Record& record : records) {
    const bool in_touch = applier_.error().empty() && context_.HoldsLease();
    if (const auto answer =
            applier_.AnswerTo(record, in_touch ? context_.lease_held_since : kNever))
      outbox_.SendAnswer(record, *answer);
  }
  for (const Record& record : records) {
    if (record.author == context_.self()) FinishProposal(record.nonce, {});
  }
}

// The author of a record may be waiting for a message from this host, or for its next status.
void SharedLog::ScheduleReplies(const std::vector<Record>& records) {
  const MemberId self = context_.self();
  std::set<Position> held_revoked_at;
  std::set<Position> given_revoked_at;  // 0 stands for an export that is live.
  for (const auto& [id, grant] : context_.ledger().exports) {
    if (grant.holder == self) held_revoked_at.insert(grant.revoked_at);
    if (grant.giver == self) given_revoked_at.insert(grant.revoked_at);
  }
  for (const Record& record : records) {
    const bool is_roll = std::holds_alternative<SharedEpoch>(record.body) ||
                         std::holds_alternative<Binding>(record.body);
    if (is_roll) context_.SyncNow();  // The status shows this host's epoch.
    if (record.author == self) continue;
    // Only with a status can a giver answer a challenge, or show that it has saved a revocation.
    const auto* inquiry = std::get_if<Inquiry>(&record.body);
    const bool is_challenge = inquiry != nullptr && inquiry->to == 0;
    if (given_revoked_at.contains(record.position) ||
        (is_challenge && given_revoked_at.contains(0))) {
      context_.SyncNow();
    }
    if (is_roll || held_revoked_at.contains(record.position)) outbox_.AcknowledgeLater(record);
  }
}

void SharedLog::CatchUp() {
  if (applier_.CatchUp()) outbox_.QueueAcknowledgements();
}

// Nothing can be appended until the repair is done, so its parts need not go in parallel.
void SharedLog::ContinueRepair() {
  link_.Run(uploader_.NextPart(), [this](const Outcome& outcome) {
    if (!uploader_.OnPart(outcome)) return;
    context_.SyncNow();
    if (!outcome.succeeded) return;
    spdlog::warn("{}", std::exchange(error_, ""));
    context_.Report("log_repaired");
  });
}

void SharedLog::Reload() {
  constexpr int kTimeouts = 12;  // The reply can be large, and this host gets no lease without it.
  const Keys& keys = context_.keys;
  must_reload_ = false;
  Transaction read;  // In the order of ReloadStep.
  read.then.Get(keys.Head());
  read.then.Get(keys.Snapshot());
  read.then.Get(keys.Parts(), EndOf(keys.Parts()));
  read.then.Get(keys.Log(), EndOf(keys.Log()));
  link_.Run(read, [this](const Outcome& outcome) { OnReload(outcome); }, kTimeouts);
}

void SharedLog::OnReload(const Outcome& outcome) {
  Replica& replica = context_.replica;
  const auto target = context_.Verify<Mark>("head", outcome.One(kHeadStep).value);
  if (!target || target->position < context_.position() || *target == replica.head())
    return context_.SyncNow();
  std::string snapshot;
  for (const Entry& part : outcome.All(kPartsStep)) {
    if (part.key.starts_with(outcome.One(kSnapshotStep).value)) snapshot += part.value;
  }
  std::vector<std::string> records;
  for (const Entry& record : outcome.All(kLogStep)) records.push_back(record.value);
  const Result<> loaded = replica.Reload(snapshot, records, *target);
  needs_snapshot_ = !loaded;
  error_ = loaded ? "" : loaded.error().detail;
  if (!loaded) return;
  if (replica.lost_history()) {
    spdlog::error(
        "the fleet's log has lost records that this host wrote, so every delegation between "
        "hosts ends");
    context_.Report("history_lost");
  }
  uploader_.Cancel();
  context_.peers.ForgetPositions();
  CatchUp();
  if (const Member* own = replica.own_entry()) FinishProposal(own->wrote_nonce, {});
  context_.ScanNow();
}

}  // namespace capfence::fleet
