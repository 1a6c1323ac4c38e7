#include "fleet/member_keys.h"

namespace capfence::fleet {

void MemberKeys::OnScan(const Peers::Statuses& statuses, Revision revision) {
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

void MemberKeys::AddPlaceholders(Steps& steps) {
  for (size_t i = 0; i < kBatchSize && !without_status_.empty(); ++i) {
    steps.Put(context_.keys.Host(without_status_.extract(without_status_.begin()).value()), "");
  }
}

void MemberKeys::DeleteStale() {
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
