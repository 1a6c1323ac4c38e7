#include "broker/recent_lookups.h"

namespace capfence::broker {

bool RecentLookups::IsPartOfLast(const Caller& caller, const DnsQuery& query) {
  constexpr BootTime kLongestLookup = 10 * kSecond;
  constexpr size_t kMostQueries = 16;
  constexpr size_t kManySandboxes = 1024;
  const BootTime now = BootNow();
  const auto is_old = [&](const Lookup& lookup) { return now > lookup.time + kLongestLookup; };
  if (last_.size() > kManySandboxes)
    std::erase_if(last_, [&](const auto& entry) { return is_old(entry.second); });
  Lookup& last = last_[caller.sandbox];
  const bool follows = last.pid == caller.pid && !is_old(last) &&
                       last.queries.size() < kMostQueries &&
                       (query.name == last.name || query.name.starts_with(last.name + ".")) &&
                       last.queries.emplace(query.name, query.type).second;
  if (!follows) last = {caller.pid, now, query.name, {{query.name, query.type}}};
  return follows;
}

}  // namespace capfence::broker
