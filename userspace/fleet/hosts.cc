// The part of Fleet that shows the hosts, and removes one.
#include <algorithm>

#include "fleet/fleet.h"

namespace capfence::fleet {
namespace {

// Those that it gave, and those that it holds.
Ids ExportsOf(const Ledger& ledger, MemberId member) {
  Ids ids;
  for (const auto& [id, grant] : ledger.exports) {
    if (grant.giver == member || grant.holder == member) ids.insert(id);
  }
  return ids;
}

}  // namespace

Overview Fleet::Summarize() const {
  const BootTime now = BootNow();
  Overview overview{.host = name(),
                    .etcd = context_.etcd.url(),
                    .problem = session_.Problem(),
                    .lease_left = std::max(context_.graph().lease(), now) - now,
                    .position = context_.position(),
                    .epoch = LatestEpoch(context_.ledger()),
                    .unconfirmed = revocations_.CountUnconfirmed(),
                    .etcd_failures = session_.failures(),
                    .lapses = lapses_};
  for (const auto& [id, grant] : context_.ledger().exports) {
    if (grant.revoked_at == 0) ++overview.delegations;
  }
  Members awaited = waiter_.Pending();
  awaited.erase(context_.self());
  overview.waiting_for = NamesOf(context_.ledger(), awaited);
  for (const auto& [id, member] : context_.ledger().members) {
    const Peers::Peer& peer = context_.peers.Of(id);
    Overview::Host host{member.name, peer.lapsed ? "lapsed" : "held", peer.status};
    if (!peer.lapsed && peer.status && !peer.status->problem.empty()) host.lease = "unknown";
    if (!session_.is_linked() || peer.changed == 0) host.lease = "unknown";
    if (id == context_.self()) {
      host.lease = overview.lease_left > 0 ? "held" : "lapsed";
      host.status = {
          id, {applier_.caught_up()}, context_.graph().epochs().Latest().number, overview.problem};
    }
    overview.hosts.push_back(std::move(host));
  }
  std::ranges::sort(overview.hosts, {}, &Overview::Host::name);
  return overview;
}

void Fleet::Refresh(const std::function<void()>& done) {
  constexpr BootTime kLongest = 1'000'000'000;
  const auto unread = [this, scans = session_.scans()] {
    return session_.scans() == scans && session_.is_linked() ? Members{context_.self()} : Members();
  };
  waiter_.Await(unread, kLongest, [done](const Result<>&) { done(); }, true);
}

Result<MemberId> Fleet::FindLapsed(const std::string& host) const {
  CF_ASSIGN(const MemberId member, context_.FindHost(host));
  if (member != context_.self() && context_.peers.Of(member).lapsed) return member;
  return Fail(Code::kForbidden,
              "host {} holds its lease: stop its daemon, and wait for that to lapse", host);
}

// The host's exports are revoked first. Once it is no member, nothing shows that it is still away.
void Fleet::Remove(const std::string& host, const Done<Position>& done) {
  if (const Result<> held = session_.CheckLease(); !held) return done(Failure(held.error()));
  Refresh([this, host, done] {
    const Result<MemberId> member = FindLapsed(host);
    if (!member) return done(Failure(member.error()));
    const Ids ids = ExportsOf(context_.ledger(), *member);
    revocations_.Revoke(ids, [this, host, ids, done](const Result<AffectedHosts>& affected) {
      AppendRemoval(host, ids, affected.map([](const AffectedHosts&) {}), done);
    });
  });
}

// This goes ahead even if the revocation of `ended` was not `confirmed`, since hosts that are gone
// for good confirm nothing.
void Fleet::AppendRemoval(const std::string& host, const Ids& ended, const Result<>& confirmed,
                          const Done<Position>& done) {
  const auto late = std::make_shared<Ids>();
  const auto plan = [this, host, ended, late]() -> Plan {
    CF_ASSIGN(const MemberId member, FindLapsed(host));
    *late = ExportsOf(context_.ledger(), member);
    // It has accepted nothing since its lapse, but an offer of its own may have landed.
    std::erase_if(*late, [&](CapabilityId id) {
      return ended.contains(id) || context_.ledger().exports.at(id).giver != member;
    });
    return Removal{member};
  };
  const auto removed = [this, host, ended, late, confirmed, done](const Result<>& appended) {
    if (!appended && ended.empty()) return done(Failure(appended.error()));
    if (!appended) {
      return done(Fail(Code::kUnconfirmed, "the delegations of host {} may have ended, but {}",
                       host, appended.error().detail));
    }
    const Position position = context_.position();
    context_.Report("host_removed", host);
    if (!confirmed) {
      const Error& error = confirmed.error();
      return done(MakeFailure(Code::kUnconfirmed,
                              fmt::format("host {} is removed, but {}", host, error.detail),
                              error.facts));
    }
    revocations_.Revoke(*late, [position, done](const Result<AffectedHosts>& affected) {
      done(affected.map([&](const AffectedHosts&) { return position; }));
    });
  };
  session_.Propose({.plan = plan, .done = removed, .urgent = true});
}

}  // namespace capfence::fleet
