#include "tests/unit/fleet/site.h"

#include <spdlog/spdlog.h>

#include <boost/json/parse.hpp>

#include "tests/unit/fleet/simulation.h"

namespace capfence::fleet {
namespace {

template <typename T>
Pending<T> NewPending() {
  return std::make_shared<std::optional<Result<T>>>();
}

template <typename T>
Done<T> Fill(const Pending<T>& pending) {
  return [pending](Result<T> result) {
    EXPECT_FALSE(pending->has_value()) << "an operation has called back twice";
    *pending = std::move(result);
  };
}

}  // namespace

std::string ConnectOnlyTo(std::string_view scope, std::string_view more) {
  return fmt::format(R"(
[classes]
'fs:read'.allow = ['/']
'fs:write'.allow = ['/']
'fs:exec'.allow = ['/']
'unix:connect'.allow = ['/', '@*']
'net:raw' = {{}}
[classes.'net:connect']
allow = ['{}']
{})",
                     scope, more);
}

Site::Site() {
  spdlog::set_level(spdlog::level::off);
  for (FleetHost& host : hosts) host.Start();
  AwaitHealth();
  Apply(a);
  for (FleetHost& host : hosts) Must(host.TryCreate("task"));
}

FleetHost& Site::AddHost(const std::string& name) {
  if (hosts.empty()) ResetSimulation();
  return hosts.emplace_back(name, etcd.DialerFor(name));
}

// A step of the network takes a millisecond. When all is idle, the clock goes to the next tick.
void Site::Step() {
  bool is_busy = etcd.Step();
  for (FleetHost& host : hosts) {
    if (!etcd.faults[host.name()].paused) is_busy = host.Step() || is_busy;
  }
  CheckRevoked();
  AdvanceClock(is_busy ? kMillisecond : kTick - BootNow() % kTick);
}

void Site::CheckRevoked() const {
  for (const FleetHost& host : hosts) {
    for (const CapabilityId import : host.graph().imports()) {
      for (CapabilityId id = import; id != 0; id = parents_.contains(id) ? parents_.at(id) : 0) {
        if (revoked_.contains(id) && host.State(import) == "live")
          throw std::runtime_error(host.name() + " honours a capability after its revoke returned");
      }
    }
  }
}

void Site::RunUntil(const std::function<bool()>& condition, std::source_location caller) {
  for (const BootTime deadline = BootNow() + 600 * kSecond; !condition(); Step()) {
    if (BootNow() > deadline)
      throw std::runtime_error(
          fmt::format("the wait at {}:{} never ends", caller.file_name(), caller.line()));
  }
}

void Site::RunFor(BootTime span) {
  RunUntil([end = BootNow() + span] { return BootNow() >= end; });
}

void Site::AwaitHealth(std::source_location caller) {
  const auto is_well = [](const protocol::Host& seen) { return seen.lease == "held"; };
  const auto is_healthy = [&](FleetHost& host) {
    const protocol::Fleet overview = host.fleet().Summarize();
    return !overview.problem && overview.hosts.size() == hosts.size() &&
           std::ranges::all_of(overview.hosts, is_well);
  };
  RunUntil([&] { return std::ranges::all_of(hosts, is_healthy); }, caller);
}

Pending<PublishedEpoch> Site::StartPublish(FleetHost& host, const std::string& policy,
                                           const Publication& publication, bool keep_filters) {
  const auto pending = NewPending<PublishedEpoch>();
  host.fleet().rolls().Publish({"test.toml", policy}, publication, keep_filters, "", Fill(pending));
  return pending;
}

Pending<Change> Site::StartBinding(FleetHost& host, const std::function<Result<Change>()>& commit) {
  auto pending = NewPending<Change>();
  const Result<Change> first = commit();
  const auto epoch = first ? std::nullopt : Rolls::AwaitedBinding(first.error());
  if (!epoch) return std::make_shared<std::optional<Result<Change>>>(first);
  host.fleet().rolls().Bind(
      *epoch, [commit, pending](const Result<>& ready) { Fill(pending)(ready.and_then(commit)); });
  return pending;
}

Pending<CapabilityId> Site::StartGive(FleetHost& from, CapabilityId id, const Receiver& to,
                                      const Delegation& delegation) {
  const auto pending = NewPending<CapabilityId>();
  const auto note = [this, id](const std::string& view) -> CapabilityId {
    const CapabilityId child =
        ParseCapabilityId(boost::json::parse(view).at("id").as_string()).value();
    parents_[child] = id;
    return child;
  };
  from.fleet().delegations().Delegate(
      from.TokenOf(id), to, delegation, "",
      [note, pending](const Result<std::string>& view) { Fill(pending)(view.map(note)); });
  return pending;
}

Pending<AffectedHosts> Site::StartRevoke(FleetHost& host, CapabilityId id) {
  const auto pending = NewPending<AffectedHosts>();
  const auto done = [this, id, pending](const Result<AffectedHosts>& affected) {
    if (affected) revoked_.insert(id);
    Fill(pending)(affected);
  };
  if (host.graph().FindCapability(id)) host.Revoke(id);
  Revocations& revocations = host.fleet().revocations();
  revocations.Concerns({id}) ? revocations.Revoke({id}, done) : done(AffectedHosts());
  return pending;
}

Pending<Position> Site::StartRemove(FleetHost& host, const std::string& name) {
  const auto pending = NewPending<Position>();
  host.fleet().Remove(name, Fill(pending));
  return pending;
}

Result<PublishedEpoch> Site::TryPublish(FleetHost& host, const std::string& policy,
                                        const Publication& publication) {
  return Await(StartPublish(host, policy, publication));
}

PublishedEpoch Site::Apply(FleetHost& host, const std::string& policy) {
  return Must(TryPublish(host, policy));
}

Result<CapabilityId> Site::TryGive(FleetHost& from, CapabilityId id, const FleetHost& to,
                                   const Delegation& delegation) {
  return Await(StartGive(from, id, {to.name(), "task"}, delegation));
}

CapabilityId Site::Give(FleetHost& from, CapabilityId id, const FleetHost& to) {
  return Must(TryGive(from, id, to));
}

Result<Reminted> Site::Remint(FleetHost& from, CapabilityId id, const Receiver& to) {
  const auto pending = NewPending<Reminted>();
  from.fleet().delegations().Remint(from.TokenOf(id), to, Fill(pending));
  return Await(pending);
}

Result<AffectedHosts> Site::TryRevoke(FleetHost& host, CapabilityId id) {
  return Await(StartRevoke(host, id));
}

AffectedHosts Site::Revoke(FleetHost& host, CapabilityId id) { return Must(TryRevoke(host, id)); }

Result<Position> Site::Remove(FleetHost& host, const std::string& name) {
  return Await(StartRemove(host, name));
}

Texts Site::LeasesSeenBy(FleetHost& host) {
  const auto pending = NewPending<void>();
  host.fleet().Refresh([pending] { *pending = Result<>(); });
  Must(Await(pending));
  Texts leases;
  for (const protocol::Host& seen : host.fleet().Summarize().hosts)
    leases.push_back(fmt::format("{} {}", seen.name, seen.lease));
  return leases;
}

}  // namespace capfence::fleet
