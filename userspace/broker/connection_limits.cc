#include "broker/connection_limits.h"

namespace capfence::broker {
namespace {

constexpr size_t kMostOfSandbox = 256;
constexpr size_t kMostOfFamily = CF_FAMILY_SHARE * kMostOfSandbox;
constexpr size_t kMostInAll = 4096;
// This many are kept for families that have few connections, so that a few busy families can't shut
// out the rest.
constexpr size_t kReserved = 1024;
constexpr size_t kFew = 4;

size_t CountOf(const std::map<uint64_t, size_t>& counts, uint64_t id) {
  return counts.contains(id) ? counts.at(id) : 0;
}

Failure TooMany(std::string_view whose, size_t most) {
  return Fail(Code::kLimit, "too many connections to the proxy: {} at most {}", whose, most);
}

}  // namespace

Result<> ConnectionLimits::Acquire(const AcceptedConnection& accepted) {
  const std::lock_guard lock(mutex_);
  const size_t of_family = CountOf(families_, accepted.family);
  if (CountOf(sandboxes_, accepted.caller.sandbox_id) >= kMostOfSandbox) {
    return TooMany("a sandbox has", kMostOfSandbox);
  }
  if (of_family >= kMostOfFamily) return TooMany("a family of sandboxes has", kMostOfFamily);
  if (all_ >= kMostInAll) return TooMany("the host has", kMostInAll);
  if (all_ >= kMostInAll - kReserved && of_family >= kFew) {
    return TooMany("while the host is this busy, a family of sandboxes has", kFew);
  }
  ++sandboxes_[accepted.caller.sandbox_id];
  ++families_[accepted.family];
  ++all_;
  return {};
}

void ConnectionLimits::Release(const AcceptedConnection& accepted) {
  const std::lock_guard lock(mutex_);
  if (--sandboxes_[accepted.caller.sandbox_id] == 0) sandboxes_.erase(accepted.caller.sandbox_id);
  if (--families_[accepted.family] == 0) families_.erase(accepted.family);
  --all_;
}

}  // namespace capfence::broker
