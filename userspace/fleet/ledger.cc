#include "fleet/ledger.h"

#include <algorithm>
#include <ranges>

namespace capfence::fleet {
namespace {

class Effect {
 public:
  Effect(Ledger& ledger, const Record& record) : ledger_(ledger), record_(record) {}

  void operator()(const Join& join) const {
    const MemberId earlier = MemberNamed(ledger_, join.name);
    if (earlier != 0 && earlier != record_.author) (*this)(Removal{earlier});
    ledger_.members[record_.author] = {join.name, join.lease_ms};
    if (join.lost_history) RevokeIf([](const Export&) { return true; });
  }

  void operator()(const Removal& removal) const {
    Ending ending;
    for (const auto& [id, grant] : ledger_.exports) {
      if (grant.giver == removal.member) ending.revoked.push_back(id);
      if (grant.holder == removal.member) ending.forgotten.push_back(id);
    }
    (*this)(ending);
    ledger_.members.erase(removal.member);
  }

  void operator()(const SharedEpoch& epoch) const {
    SharedEpoch& added = ledger_.epochs[epoch.number] = epoch;
    added.position = record_.position;
    added.bound_at = epoch.applied ? record_.position : 0;
    while (epoch.applied && ledger_.epochs.size() > kEpochsKept) {
      ledger_.epochs.erase(ledger_.epochs.begin());
    }
  }

  void operator()(const Binding& binding) const {
    const auto epoch = ledger_.epochs.find(binding.epoch);
    if (epoch != ledger_.epochs.end() && epoch->second.bound_at == 0) {
      epoch->second.bound_at = record_.position;
    }
  }

  void operator()(const Offer& offer) const {
    ledger_.exports.emplace(offer.grant.id, offer.grant);
  }

  void operator()(const Ending& ending) const {
    Ids ids(ending.revoked.begin(), ending.revoked.end());
    ids.insert(ending.forgotten.begin(), ending.forgotten.end());
    RevokeIf([&](const Export& grant) { return IsUnder(grant, ids); });
    for (const CapabilityId id : ending.forgotten) ledger_.exports.erase(id);
  }

  void operator()(const Inquiry& /*question*/) const {}
  void operator()(const Poll& /*question*/) const {}

 private:
  template <typename Test>
  void RevokeIf(const Test& test) const {
    for (auto& [id, grant] : ledger_.exports) {
      if (grant.revoked_at == 0 && test(grant)) grant.revoked_at = record_.position;
    }
  }

  Ledger& ledger_;
  const Record& record_;
};

}  // namespace

void Apply(Ledger& ledger, const Record& record, std::string hash) {
  std::visit(Effect(ledger, record), record.body);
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
