// The part of Fleet that shows the hosts, and removes one.
#include <algorithm>

#include "base/text.h"
#include "fleet/fleet.h"

namespace capfence::fleet {

Overview Fleet::Summarize() const {
  const BootTime now = BootNow();
  Overview overview{.host = name(),
                    .etcd = etcd_.url(),
                    .problem = session_.Problem(),
                    .lease_left = std::max(graph_.lease(), now) - now,
                    .position = replica_.head().position,
                    .epoch = LatestEpoch(ledger()),
                    .etcd_failures = session_.failures(),
                    .lapses = lapses_};
  const Ids dead = EndedHere();
  for (const auto& [id, grant] : ledger().exports) {
    if (grant.revoked_at == 0) ++overview.delegations;
    if (grant.giver == replica_.self() &&
        (grant.revoked_at == 0 ? dead.contains(id) : MayHonour(grant))) {
      ++overview.unconfirmed;
    }
  }
  Members awaited;
  for (const Wait& wait : waits_) awaited.merge(wait.pending());
  awaited.erase(replica_.self());
  overview.waiting_for = NamesOf(ledger(), awaited);
  for (const auto& [id, member] : ledger().members) {
    const Peers::Peer& peer = session_.peers().Of(id);
    Overview::Host host{member.name, peer.lapsed ? "lapsed" : "held", peer.status};
    if (!peer.lapsed && peer.status && !peer.status->problem.empty()) host.lease = "unknown";
    if (!session_.is_linked() || peer.changed == 0) host.lease = "unknown";
    if (id == replica_.self()) {
      host.lease = overview.lease_left > 0 ? "held" : "lapsed";
      host.status = {id, {session_.caught_up()}, graph_.epochs().Latest().number, overview.problem};
    }
    overview.hosts.push_back(std::move(host));
  }
  std::ranges::sort(overview.hosts, {}, &Overview::Host::name);
  return overview;
}

void Fleet::Refresh(const std::function<void()>& done) {
  constexpr BootTime kLongest = 1'000'000'000;
  const auto unread = [this, scans = session_.scans()] {
    return session_.scans() == scans && session_.is_linked() ? Members{replica_.self()} : Members();
  };
  Await(unread, kLongest, [done](const Result<>&) { done(); }, true);
}

Result<MemberId> Fleet::FindHost(const std::string& host) const {
  const MemberId member = MemberNamed(ledger(), host);
  if (member != 0) return member;
  return Fail(Code::kNotFound, "the fleet has no host {}: `capfence fleet status` lists them",
              Quote(host));
}

Result<MemberId> Fleet::FindLapsed(const std::string& host) const {
  CF_ASSIGN(const MemberId member, FindHost(host));
  if (member != replica_.self() && session_.peers().Of(member).lapsed) return member;
  return Fail(Code::kForbidden,
              "host {} holds its lease: stop its daemon, and wait for that to lapse", host);
}

Ids Fleet::ExportsOf(MemberId member) const {
  Ids ids;
  for (const auto& [id, grant] : ledger().exports) {
    if (grant.giver == member || grant.holder == member) ids.insert(id);
  }
  return ids;
}

// Its exports are revoked first, since once it is no member, nothing shows that it is still away.
void Fleet::Remove(const std::string& host, const Done<Position>& done) {
  if (const Result<> held = CheckLease(); !held) return done(Failure(held.error()));
  Refresh([this, host, done] {
    const Result<MemberId> member = FindLapsed(host);
    if (!member) return done(Failure(member.error()));
    const Ids ids = ExportsOf(*member);
    Revoke(ids, [this, host, ids, done](const Result<AffectedHosts>& affected) {
      AppendRemoval(host, ids, affected.map([](const AffectedHosts&) {}), done);
    });
  });
}

// Hosts that are gone for good confirm nothing, and must still be removable.
void Fleet::AppendRemoval(const std::string& host, const Ids& ended, const Result<>& confirmed,
                          const Done<Position>& done) {
  const auto late = std::make_shared<Ids>();
  const auto plan = [this, host, ended, late]() -> Plan {
    CF_ASSIGN(const MemberId member, FindLapsed(host));
    *late = ExportsOf(member);
    // It has accepted nothing since its lapse, but an offer of its own may have landed.
    std::erase_if(*late, [&](CapabilityId id) {
      return ended.contains(id) || ledger().exports.at(id).giver != member;
    });
    return Removal{member};
  };
  const auto removed = [this, host, ended, late, confirmed, done](const Result<>& appended) {
    if (!appended && ended.empty()) return done(Failure(appended.error()));
    if (!appended) {
      return done(Fail(Code::kUnconfirmed, "the delegations of host {} may have ended, but {}",
                       host, appended.error().detail));
    }
    const Position position = replica_.head().position;
    controller_.Report("fleet",
                       {{"change", "host_removed"}, {"host", host}, {"position", position}});
    if (!confirmed) {
      const Error& error = confirmed.error();
      return done(MakeFailure(Code::kUnconfirmed,
                              fmt::format("host {} is removed, but {}", host, error.detail),
                              error.facts));
    }
    Revoke(*late, [position, done](const Result<AffectedHosts>& affected) {
      done(affected.map([&](const AffectedHosts&) { return position; }));
    });
  };
  session_.Propose({.plan = plan, .done = removed, .urgent = true});
}

}  // namespace capfence::fleet
