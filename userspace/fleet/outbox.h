// The messages that this host has yet to write to other hosts' inboxes. Each says how much of the
// log it has committed, and may also answer a record.
#pragma once

#include <deque>

#include "fleet/applier.h"
#include "fleet/etcd_link.h"

namespace capfence::fleet {

class Outbox {
 public:
  Outbox(const Context& context, const Applier& applier, Etcd& etcd)
      : context_(context), applier_(applier), etcd_(etcd) {}

  void SendAnswer(const Record& question, const Answer& answer);
  // The record's author is to get a message once this host has committed it.
  void AcknowledgeLater(const Record& record) { unacknowledged_[record.author] = record.position; }
  void QueueAcknowledgements();  // Call it after each commit.

  bool empty() const { return queue_.empty(); }
  // Adds as many messages as fit, and returns their number. They stay queued until RemoveSent.
  size_t AddWrites(Steps& steps) const;
  void RemoveSent(size_t count);

 private:
  struct Queued {
    MemberId to = 0;
    uint64_t nonce = 0;
    std::string answer;
  };

  void SendAlone(const Queued& message, int attempts);
  void AddWrite(Steps& steps, const Queued& message) const;

  const Context& context_;
  const Applier& applier_;
  Etcd& etcd_;
  std::deque<Queued> queue_;
  std::map<MemberId, Position> unacknowledged_;
};

}  // namespace capfence::fleet
