#include "fleet/outbox.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace capfence::fleet {

// A large answer goes by itself, since it could keep a status or an acknowledgement out of etcd.
void Outbox::SendAnswer(const Record& question, const Answer& answer) {
  constexpr int kAttempts = 3;
  Queued message{question.author, question.nonce,
                 context_.replica.signer().Encrypt(Encode(answer))};
  if (message.answer.size() > kSmallBytes) return SendAlone(message, kAttempts);
  queue_.push_back(std::move(message));
}

void Outbox::SendAlone(const Queued& message, int attempts) {
  Transaction send;
  AddWrite(send.then, message);
  context_.etcd.RunInParallel(
      send.Text(), [this, message, attempts](const Result<Outcome>& outcome) {
        if (outcome) return;
        if (attempts > 1) return SendAlone(message, attempts - 1);
        spdlog::warn("cannot answer {}: {}", NameOf(context_.ledger(), message.to),
                     outcome.error().detail);
      });
}

void Outbox::QueueAcknowledgements() {
  std::erase_if(unacknowledged_, [&](const auto& entry) {
    const bool is_committed = entry.second <= applier_.committed().position;
    if (is_committed) queue_.push_back({entry.first});
    return is_committed;
  });
}

size_t Outbox::AddWrites(Steps& steps) {
  // Each member that has no status gets an empty one. Only a key that exists has a revision, and a
  // lapse is seen by a revision that does not change.
  for (size_t i = 0; i < kBatchSize && !without_status_.empty(); ++i) {
    steps.Put(context_.keys.Host(without_status_.extract(without_status_.begin()).value()), "");
  }
  // etcd refuses a transaction that writes one key twice.
  std::set<std::pair<MemberId, uint64_t>> written;
  size_t count = 0;
  for (size_t bytes = 0; count < std::min(queue_.size(), kBatchSize) && bytes < kSmallBytes;
       ++count) {
    const Queued& message = queue_[count];
    if (written.emplace(message.to, message.nonce).second) AddWrite(steps, message);
    bytes += message.answer.size();
  }
  return count;
}

void Outbox::AddWrite(Steps& steps, const Queued& message) const {
  const MemberId self = context_.self();
  if (message.to == self || !context_.ledger().members.contains(message.to)) return;
  steps.Put(
      fmt::format("{}{:016x}-{:016x}", context_.keys.Inbox(message.to), self, message.nonce),
      context_.Sign("message", Message{self, applier_.committed(), message.nonce, message.answer}));
}

void Outbox::RemoveSent(size_t count) {
  queue_.erase(queue_.begin(), queue_.begin() + static_cast<ptrdiff_t>(count));
}

void Outbox::OnScan(const Peers::Statuses& statuses, Revision revision) {
  scanned_at_ = revision;
  stale_.merge(to_recheck_);
  to_recheck_.clear();
  for (const auto& [id, status] : statuses) stale_.insert(id);
  stale_.erase(context_.self());
  for (const auto& [id, member] : context_.ledger().members) {
    if (id != context_.self() && !statuses.contains(id)) without_status_.insert(id);
    to_recheck_.insert(id);
    stale_.erase(id);
  }
}

void Outbox::DeleteStaleKeys() {
  if (stale_.empty()) return;
  const Keys& keys = context_.keys;
  Transaction deletion;
  deletion.IfChangedBy(keys.Head(), scanned_at_);  // Otherwise one of them may have joined again.
  Members batch;
  while (batch.size() < kBatchSize && !stale_.empty()) {
    const MemberId id = *batch.insert(stale_.extract(stale_.begin())).position;
    deletion.then.Delete(keys.Host(id));
    deletion.then.Delete(keys.Inbox(id), EndOf(keys.Inbox(id)));
  }
  link_.Run(deletion, [this, batch](const Outcome& outcome) {
    if (!outcome.succeeded) to_recheck_.insert(batch.begin(), batch.end());
  });
}

}  // namespace capfence::fleet
