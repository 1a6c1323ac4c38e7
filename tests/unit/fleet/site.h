// Several hosts of one fleet and their etcd, in this process and on a simulated clock.
#pragma once

#include <gmock/gmock.h>

#include <deque>
#include <source_location>

#include "tests/unit/fleet/fake_etcd.h"
#include "tests/unit/fleet/fleet_host.h"

namespace capfence::fleet {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

inline const Keys kKeys{FleetOptions().prefix};
inline constexpr std::string_view kRequiresRaw = "requires = ['net:raw']";

std::string ConnectOnlyTo(std::string_view scope, std::string_view more = "");
inline std::string OpenPolicy() { return ConnectOnlyTo("0.0.0.0/0"); }

// Empty until the operation has called back.
template <typename T>
using Pending = std::shared_ptr<std::optional<Result<T>>>;

// A test starts with three hosts that hold their leases, and each has a sandbox "task" under
// OpenPolicy. After every step, it fails if a capability is live whose revoke has returned.
class Site : public testing::Test {
 protected:
  Site();

  FleetHost& AddHost(const std::string& name);  // It is not started.
  void Cut(const FleetHost& host) { etcd.faults[host.name()].cut = true; }
  void Pause(const FleetHost& host) { etcd.faults[host.name()].paused = true; }
  void Heal(const FleetHost& host) { etcd.faults.erase(host.name()); }

  // These move the clock. The first throws after ten simulated minutes.
  void RunUntil(const std::function<bool()>& condition,
                std::source_location caller = std::source_location::current());
  void RunFor(BootTime span);
  void AwaitHealth(std::source_location caller = std::source_location::current());
  template <typename T>
  Result<T> Await(const Pending<T>& pending) {
    RunUntil([&] { return pending->has_value(); });
    return **pending;
  }

  // Each of these starts an operation, as the API's route does.
  Pending<PublishedEpoch> StartPublish(FleetHost& host, const std::string& policy,
                                       const Publication& publication = {.apply = true},
                                       bool keep_filters = false);
  Pending<Change> StartBinding(FleetHost& host, const std::function<Result<Change>()>& commit);
  Pending<CapabilityId> StartGive(FleetHost& from, CapabilityId id, const Receiver& to,
                                  const Delegation& delegation = {});
  Pending<AffectedHosts> StartRevoke(FleetHost& host, CapabilityId id);
  Pending<Position> StartRemove(FleetHost& host, const std::string& name);

  // These also wait for it. Those that return no Result throw a refusal.
  Result<PublishedEpoch> TryPublish(FleetHost& host, const std::string& policy,
                                    const Publication& publication = {.apply = true});
  PublishedEpoch Apply(FleetHost& host, const std::string& policy = OpenPolicy());
  Result<CapabilityId> TryGive(FleetHost& from, CapabilityId id, const FleetHost& to,
                               const Delegation& delegation = {});
  CapabilityId Give(FleetHost& from, CapabilityId id, const FleetHost& to);
  Result<Reminted> Remint(FleetHost& from, CapabilityId id, const Receiver& to);
  Result<AffectedHosts> TryRevoke(FleetHost& host, CapabilityId id);
  AffectedHosts Revoke(FleetHost& host, CapabilityId id);
  Result<Position> Remove(FleetHost& host, const std::string& name);

  Texts LeasesSeenBy(FleetHost& host);  // Such as "a held".
  Entry StatusKeyOf(const FleetHost& host) const { return etcd.List(kKeys.Host(host.id())).at(0); }

  FakeEtcd etcd;
  std::deque<FleetHost> hosts;
  FleetHost& a = AddHost("a");
  FleetHost& b = AddHost("b");
  FleetHost& c = AddHost("c");

 private:
  void Step();
  void CheckRevoked() const;

  std::map<CapabilityId, CapabilityId> parents_;  // Of what was given to another host.
  Ids revoked_;
};

}  // namespace capfence::fleet
