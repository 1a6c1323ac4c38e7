// Keeps the keys that etcd has for each member in line with the ledger's list of members.
#pragma once

#include "fleet/etcd_link.h"

namespace capfence::fleet {

class MemberKeys {
 public:
  MemberKeys(const Context& context, EtcdLink& link) : context_(context), link_(link) {}

  void OnScan(const Peers::Statuses& statuses, Revision revision);
  // Writes an empty status for each member that has none. Only a key that exists has a revision,
  // and a lapse is seen by a revision that does not change.
  void AddPlaceholders(Steps& steps);
  // The record that ends a membership deletes its keys, but a late write or a restore of etcd can
  // bring them back. This starts a transaction that deletes them again, if there are any.
  void DeleteStale();

 private:
  const Context& context_;
  EtcdLink& link_;
  Members without_status_;
  Members stale_;       // They were not members at the latest scan, and may have keys.
  Members to_recheck_;  // They may have keys, so the next scan checks that they are still members.
  Revision scanned_at_ = 0;
};

}  // namespace capfence::fleet
