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
  etcd_.RunInParallel(send.Text(), [this, message, attempts](const Result<Outcome>& outcome) {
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

// etcd refuses a transaction that writes one key twice.
size_t Outbox::AddWrites(Steps& steps) const {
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

}  // namespace capfence::fleet
