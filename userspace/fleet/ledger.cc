#include "fleet/ledger.h"

#include <algorithm>
#include <ranges>

namespace capfence::fleet {
namespace {

// Each Effect is what a record of that kind does. `record` is the one whose body it is.
void Effect(Ledger& ledger, const Record& record, const Ending& ending) {
  Ids ids(ending.revoked.begin(), ending.revoked.end());
  ids.insert(ending.forgotten.begin(), ending.forgotten.end());
  for (auto& [id, grant] : ledger.exports) {
    if (grant.revoked_at == 0 && IsUnder(grant, ids)) grant.revoked_at = record.position;
  }
  for (const CapabilityId id : ending.forgotten) ledger.exports.erase(id);
}

void Effect(Ledger& ledger, const Record& record, const Removal& removal) {
  Ending ending;
  for (const auto& [id, grant] : ledger.exports) {
    if (grant.giver == removal.member) ending.revoked.push_back(id);
    if (grant.holder == removal.member) ending.forgotten.push_back(id);
  }
  Effect(ledger, record, ending);
  ledger.members.erase(removal.member);
}

void Effect(Ledger& ledger, const Record& record, const Join& join) {
  const MemberId earlier = MemberNamed(ledger, join.name);
  if (earlier != 0 && earlier != record.author) Effect(ledger, record, Removal{earlier});
  ledger.members[record.author] = {join.name, join.lease_ms};
  if (!join.lost_history) return;
  for (auto& [id, grant] : ledger.exports) {
    if (grant.revoked_at == 0) grant.revoked_at = record.position;
  }
}

void Effect(Ledger& ledger, const Record& record, const SharedEpoch& epoch) {
  SharedEpoch& added = ledger.epochs[epoch.number] = epoch;
  added.position = record.position;
  added.bound_at = epoch.applied ? record.position : 0;
  while (epoch.applied && ledger.epochs.size() > kEpochsKept)
    ledger.epochs.erase(ledger.epochs.begin());
}

void Effect(Ledger& ledger, const Record& record, const Binding& binding) {
  const auto epoch = ledger.epochs.find(binding.epoch);
  if (epoch != ledger.epochs.end() && epoch->second.bound_at == 0)
    epoch->second.bound_at = record.position;
}

void Effect(Ledger& ledger, const Record&, const Offer& offer) {
  ledger.exports.emplace(offer.grant.id, offer.grant);
}

void Effect(Ledger&, const Record&, const Inquiry&) {}
void Effect(Ledger&, const Record&, const Poll&) {}

}  // namespace

void Apply(Ledger& ledger, const Record& record, std::string hash) {
  std::visit([&](const auto& body) { Effect(ledger, record, body); }, record.body);
  if (const auto author = ledger.members.find(record.author); author != ledger.members.end()) {
    author->second.wrote_at = record.position;
    author->second.wrote_nonce = record.nonce;
  }
  ledger.head = {record.position, std::move(hash)};
}

bool IsUnder(const Export& grant, const Ids& ids) {
  return ids.contains(grant.id) ||
         std::ranges::any_of(grant.ancestors, [&](CapabilityId id) { return ids.contains(id); });
}

bool IsLive(const Ledger& ledger, CapabilityId id) {
  const auto grant = ledger.exports.find(id);
  return grant != ledger.exports.end() && grant->second.revoked_at == 0;
}

Members GiversOf(const Ledger& ledger, CapabilityId id) {
  const auto grant = ledger.exports.find(id);
  if (grant == ledger.exports.end()) return {};
  Members givers = {grant->second.giver};
  for (const CapabilityId ancestor : grant->second.ancestors) {
    const auto above = ledger.exports.find(ancestor);
    if (above != ledger.exports.end()) givers.insert(above->second.giver);
  }
  return givers;
}

MemberId MemberNamed(const Ledger& ledger, std::string_view name) {
  for (const auto& [id, member] : ledger.members) {
    if (member.name == name) return id;
  }
  return 0;
}

std::string NameOf(const Ledger& ledger, MemberId member) {
  const auto found = ledger.members.find(member);
  return found != ledger.members.end() ? found->second.name : "(removed)";
}

std::vector<std::string> NamesOf(const Ledger& ledger, const Members& members) {
  std::vector<std::string> names;
  for (const MemberId member : members) names.push_back(NameOf(ledger, member));
  std::ranges::sort(names);
  return names;
}

EpochNumber LatestEpoch(const Ledger& ledger) {
  return ledger.epochs.empty() ? 1 : ledger.epochs.rbegin()->first;
}

EpochNumber LatestApplied(const Ledger& ledger) {
  for (const auto& [number, epoch] : std::views::reverse(ledger.epochs)) {
    if (epoch.applied) return number;
  }
  return 1;
}

}  // namespace capfence::fleet
