#include "broker/connection_limits.h"

#include <capfence/maps.h>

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
  return Fail(Code::kLimit, "too many connections through the broker: {} at most {}", whose, most);
}

}  // namespace

Result<> ConnectionLimits::Acquire(const Caller& caller) {
  const size_t of_family = CountOf(families_, caller.family);
  if (CountOf(sandboxes_, caller.sandbox) >= kMostOfSandbox) {
    return TooMany("a sandbox has", kMostOfSandbox);
  }
  if (of_family >= kMostOfFamily) return TooMany("a family of sandboxes has", kMostOfFamily);
  if (all_ >= kMostInAll) return TooMany("the host has", kMostInAll);
  if (all_ >= kMostInAll - kReserved && of_family >= kFew) {
    return TooMany("while the host is this busy, a family of sandboxes has", kFew);
  }
  ++sandboxes_[caller.sandbox];
  ++families_[caller.family];
  ++all_;
  return {};
}

void ConnectionLimits::Release(const Caller& caller) {
  if (--sandboxes_[caller.sandbox] == 0) sandboxes_.erase(caller.sandbox);
  if (--families_[caller.family] == 0) families_.erase(caller.family);
  --all_;
}

}  // namespace capfence::broker
