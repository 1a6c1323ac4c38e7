// The part of Session that writes to other hosts' inboxes, and reads its own.
#include <spdlog/spdlog.h>

#include <algorithm>

#include "fleet/session.h"

namespace capfence::fleet {

void Session::Post() {
  Transaction post;
  const size_t letters = SendLetters(post.then);
  Run(post, [this, letters](const Outcome&) { NoteSent(letters); });
}

void Session::NoteSent(size_t letters) {
  just_sent_ = true;
  outbox_.erase(outbox_.begin(), outbox_.begin() + static_cast<ptrdiff_t>(letters));
}

// A large answer goes by itself, since it could keep a status or an acknowledgement out of etcd.
void Session::Send(OutboxMessage letter) {
  constexpr size_t kMostFailures = 3;
  if (letter.answer.size() <= kSmallBytes) return outbox_.push_back(std::move(letter));
  Transaction post;
  PutLetter(post.then, letter);
  etcd_.RunInParallel(post.Text(), [this, letter](const Result<Outcome>& outcome) mutable {
    if (outcome) return;
    if (++letter.failures < kMostFailures) return Send(std::move(letter));
    spdlog::warn("cannot answer {}: {}", NameOf(replica_.ledger(), letter.to),
                 outcome.error().detail);
  });
}

void Session::PutLetter(Steps& steps, const OutboxMessage& letter) const {
  if (letter.to == replica_.self() || !replica_.ledger().members.contains(letter.to)) return;
  steps.Put(fmt::format("{}{:016x}-{:016x}", keys_.Inbox(letter.to), replica_.self(), letter.nonce),
            replica_.signer().Sign("message", Encode(Message{replica_.self(), committed_,
                                                             letter.nonce, letter.answer})));
}

// They stay in the outbox until etcd has them.
size_t Session::SendLetters(Steps& steps) {
  constexpr size_t kMostSteps = 48;  // Of each kind; etcd takes 128.
  // Only a key that is there has a revision to go by.
  for (size_t i = 0; i < kMostSteps && !unmarked_.empty(); ++i) {
    steps.Put(keys_.Host(unmarked_.extract(unmarked_.begin()).value()), "");
  }
  std::set<std::pair<MemberId, uint64_t>> written;
  size_t count = 0;
  for (size_t bytes = 0; count < std::min(outbox_.size(), kMostSteps) && bytes < kSmallBytes;
       ++count) {
    const OutboxMessage& letter = outbox_[count];
    if (written.emplace(letter.to, letter.nonce).second) PutLetter(steps, letter);
    bytes += letter.answer.size();
  }
  return count;
}

void Session::OnLetters(const std::vector<Entry>& entries) {
  for (const Entry& entry : entries) {
    const std::optional<std::string_view> text = replica_.signer().Verify("message", entry.value);
    if (!text) continue;
    if (const Result<Message> message = Decode<Message>(*text)) {
      peers_.NoteClaim(replica_, message->from, message->committed);
      if (message->nonce != 0) hooks_.answered(*message);
    }
  }
}

}  // namespace capfence::fleet
