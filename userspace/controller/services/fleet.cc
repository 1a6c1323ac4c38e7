#include "controller/services/fleet.h"

#include <cstring>

namespace capfence {

// The seed itself is a secret.
uint64_t FleetService::incarnation() const {
  const Digest digest = Sha256(fmt::format("incarnation {}", state_.mirror.config().hash_seed));
  uint64_t number = 0;
  std::memcpy(&number, digest.data(), sizeof(number));
  return number | 1;
}

void FleetService::ExtendLease(BootTime end) {
  if (end <= graph().lease()) return;
  state_.graph.SetLease(end);
  AtomicStore(state_.mirror.config().lease, end);
}

Result<Change> FleetService::AdoptEpoch(Epoch epoch, bool apply, const std::string& host) {
  committer_.CatchUp();
  return policy_.Adopt(std::move(epoch), apply, host);
}

Result<Change> FleetService::MarkBound(EpochNumber number) {
  committer_.CatchUp();
  return committer_.Commit(PlanBinding(graph(), number), std::nullopt);
}

Result<Change> FleetService::Receive(const Import& import) {
  committer_.CatchUp();
  cleanup_.ForgetOldestDead();
  CF_ASSIGN(Change change, PlanImport(graph(), import, BootNow()));
  return committer_.Commit(std::move(change), std::nullopt);
}

Result<Change> FleetService::RevokeImports(const std::vector<CapabilityId>& imports) {
  committer_.CatchUp();
  return committer_.Commit(PlanRevokeImports(graph(), imports), std::nullopt);
}

}  // namespace capfence
