// What this host has yet to write to other hosts' keys in etcd. Most of it is messages to their
// inboxes. Each says how much of the log this host has committed, and may also answer a record.
#pragma once

#include <deque>

#include "fleet/applier.h"
#include "fleet/etcd_link.h"

namespace capfence::fleet {

class Outbox {
 public:
  Outbox(Context& context, const Applier& applier, EtcdLink& link)
      : context_(context), applier_(applier), link_(link) {}

  void SendAnswer(const Record& question, const Answer& answer);
  // The record's author is to get a message once this host has committed it.
  void AcknowledgeLater(const Record& record) { unacknowledged_[record.author] = record.position; }
  void QueueAcknowledgements();  // Call it after each commit.

  bool empty() const { return queue_.empty(); }
  // Adds as many messages as fit, and returns their number. They stay queued until RemoveSent.
  size_t AddWrites(Steps& steps);
  void RemoveSent(size_t count);

  // Finds the members that have no status key, and the keys of hosts that are no longer members.
  void OnScan(const Peers::Statuses& statuses, Revision revision);
  // The record that ends a membership deletes its keys, but a late write or a restore of etcd can
  // bring them back. This starts a transaction that deletes them again, if there are any.
  void DeleteStaleKeys();

 private:
  struct Queued {
    MemberId to = 0;
    uint64_t nonce = 0;
    std::string answer;
  };

  void SendAlone(const Queued& message, int attempts);
  void AddWrite(Steps& steps, const Queued& message) const;

  Context& context_;
  const Applier& applier_;
  EtcdLink& link_;
  std::deque<Queued> queue_;
  std::map<MemberId, Position> unacknowledged_;
  Members without_status_;
  Members stale_;       // They were not members at the latest scan, and may have keys.
  Members to_recheck_;  // They may have keys, so the next scan checks that they are still members.
  Revision scanned_at_ = 0;
};

}  // namespace capfence::fleet
