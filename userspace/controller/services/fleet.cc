// The part of Controller through which the fleet's changes reach this host's fence.
#include <spdlog/spdlog.h>

#include <cstring>

#include "base/paths.h"
#include "controller/controller.h"
#include "policy/parser.h"

namespace capfence {

// The seed itself is a secret.
uint64_t Controller::incarnation() const {
  const Digest digest = Sha256(fmt::format("incarnation {}", mirror_.config().hash_seed));
  uint64_t number = 0;
  std::memcpy(&number, digest.data(), sizeof(number));
  return number | 1;
}

void Controller::ExtendLease(BootTime end) {
  if (end <= graph_.lease()) return;
  graph_.SetLease(end);
  Publish(mirror_.config().lease, end);
}

Result<> Controller::TryPolicy(PolicyFile file, Publication request, bool keep_filters) {
  request.number = request.if_latest = std::nullopt;
  CF_ASSIGN(Epoch epoch, ReadPolicy(std::move(file)));
  CF_TRY(FilterOf(epoch));
  CF_ASSIGN(const Change change, PlanPublish(graph_, std::move(epoch), request));
  return keep_filters ? Result<>() : CheckMove(change);
}

// Each host follows its own symlinks. The limits were those of the host that published it. If a
// link can't be followed, a `deny` would miss its target: the host then waits, and so loses its
// lease.
Result<Change> Controller::AdoptEpoch(Epoch epoch, bool apply, const std::string& host) {
  CatchUp();
  const auto resolve = [&](const std::string& path) -> Result<std::string> {
    CF_ASSIGN(const std::string place, FollowLinkInTime(path));
    return place == path ? path : epoch.resolved_paths.emplace(path, place).first->second;
  };
  CF_ASSIGN(epoch.policy,
            ParsePublishedPolicy(epoch.text, epoch.number, epoch.deny_reach, resolve));
  CF_TRY(FilterOf(epoch));
  Change change = PlanAdopt(graph_, std::move(epoch), apply);
  change.facts.push_back({"host", host});
  return CommitMove(std::move(change), true);
}

Result<Change> Controller::MarkBound(EpochNumber number) {
  CatchUp();
  return Commit(PlanBinding(graph_, number));
}

Result<Change> Controller::Receive(const Import& import) {
  CatchUp();
  ForgetDeadCapabilities();
  CF_ASSIGN(Change change, PlanImport(graph_, import, BootNow()));
  return Commit(std::move(change));
}

Result<Change> Controller::RevokeImports(const std::vector<CapabilityId>& imports) {
  CatchUp();
  return Commit(PlanRevokeImports(graph_, imports));
}

void Controller::Report(std::string event, std::vector<Fact> facts) {
  reporter_.Report(std::move(event), std::move(facts));
}

void Controller::KeepIdempotencyRecord(IdempotencyRecord receipt) {
  receipt.expires = BootNow() + Store::kIdempotencyLifetime;
  {
    const std::lock_guard lock(graph_.mutex());
    receipt_keys_.Add(receipt.key);
  }
  if (const Result<> kept = store_.KeepIdempotencyRecord(receipt); !kept) {
    spdlog::warn("{}", kept.error().detail);
  }
}

}  // namespace capfence
