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

BootTime TimeUntil(BootTime end) { return end - std::min(end, BootNow()); }

}  // namespace

protocol::Host Fleet::ViewOf(MemberId id) const {
  const Peers::Peer& peer = context_.peers.Of(id);
  std::optional<Status> status = peer.status;
  protocol::Host host{NameOf(context_.ledger(), id), peer.lapsed ? "lapsed" : "held"};
  if (!peer.lapsed && status && !status->problem.empty()) host.lease = "unknown";
  if (!session_.is_linked() || peer.changed == 0) host.lease = "unknown";
  if (id == context_.self()) {
    host.lease = context_.HoldsLease() ? "held" : "lapsed";
    status = {
        id, {applier_.caught_up()}, context_.graph().epochs().Latest().number, session_.Problem()};
  }
  if (!status) return host;
  host.epoch = status->epoch;
  host.position = status->committed.position;
  if (!status->problem.empty()) host.problem = status->problem;
  return host;
}

protocol::Fleet Fleet::Summarize() const {
  const Ledger& ledger = context_.ledger();
  const BootTime lease_left = TimeUntil(context_.graph().lease());
  Members awaited = waiter_.Pending();
  awaited.erase(context_.self());
  protocol::Fleet view{.host = name(),
                       .lease = lease_left > 0 ? "held" : "lapsed",
                       .lease_left_ms = lease_left / 1'000'000,
                       .epoch = LatestEpoch(ledger),
                       .position = context_.position(),
                       .unconfirmed = revocations_.CountUnconfirmed(),
                       .etcd = context_.etcd.url(),
                       .waiting_for = NamesOf(ledger, awaited)};
  if (std::string problem = session_.Problem(); !problem.empty()) view.problem = std::move(problem);
  for (const auto& [id, grant] : ledger.exports) {
    if (grant.revoked_at == 0) ++view.delegations;
  }
  for (const auto& [id, member] : ledger.members) view.hosts.push_back(ViewOf(id));
  std::ranges::sort(view.hosts, {}, &protocol::Host::name);
  return view;
}

std::vector<Sample> Fleet::Samples() const {
  const protocol::Fleet view = Summarize();
  const BootTime lease_left = TimeUntil(context_.graph().lease());
  std::vector<Sample> samples = {
      {"fleet_lease_seconds", "What is left of this host's lease.", lease_left, {}, 1e9},
      {"fleet_position", "The latest record of the log that this host has.", view.position},
      {"fleet_epoch", "The latest epoch in the log.", view.epoch},
      {"fleet_delegations", "Live delegations between hosts.", view.delegations},
      {"fleet_unconfirmed_revocations", "Exports revoked here that another host may still honour.",
       view.unconfirmed},
      {"fleet_lease_lapses_total", "Lapses of this host's lease that its daemon has seen.",
       lapses_},
      {"fleet_etcd_failures_total", "Requests to etcd that failed or timed out.",
       session_.failures()}};
  for (const char* lease : {"held", "lapsed", "unknown"}) {
    const size_t count = std::ranges::count(view.hosts, lease, &protocol::Host::lease);
    samples.push_back({"fleet_hosts",
                       "Hosts, by their leases as this one sees them.",
                       count,
                       {{"lease", lease}}});
  }
  return samples;
}

void Fleet::Refresh(const std::function<void()>& done) {
  constexpr BootTime kLongest = kSecond;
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
