// The fleet that this host is in.
#pragma once

#include "protocol/common.h"

namespace capfence::protocol {

struct Host {
  std::string name, lease;
  std::optional<uint64_t> epoch, position;
  std::optional<std::string> problem;
};
CF_DESCRIBE(Host, (), (name, lease, epoch, position, problem),
            {"", "All but its lease is as it last reported."},
            {"lease", "", {"held lapsed unknown"}}, {"epoch", "Its latest."},
            {"position", "How much of the log it has committed."})

struct Fleet {
  std::string host, lease;
  uint64_t lease_left_ms = 0, epoch = 0, position = 0, delegations = 0, unconfirmed = 0;
  std::string etcd;
  std::optional<std::string> problem;
  Strings waiting_for;
  std::vector<Host> hosts;
};
CF_DESCRIBE(Fleet, (),
            (host, lease, lease_left_ms, epoch, position, delegations, unconfirmed, etcd, problem,
             waiting_for, hosts),
            {"host", "This one."}, {"lease", "", {"held lapsed"}},
            {"epoch", "The latest in the log."},
            {"position", "The latest record that this host has."},
            {"delegations", "The live ones between hosts."},
            {"unconfirmed",
             "Delegations that have ended here, and that another host may still honour."},
            {"etcd", "The URL of the member in use."},
            {"problem", "What keeps this host from renewing its lease."},
            {"waiting_for", "The hosts that requests wait for."})

struct ByHostName {
  std::string name;
};
CF_DESCRIBE(ByHostName, (), (name))

struct HostRemoval {
  std::string host;
  uint64_t position = 0;
};
CF_DESCRIBE(HostRemoval, (), (host, position), {"position", "Of the fleet's log."})

inline constexpr Operation<Empty, Fleet> kGetFleet{
    "GET", "/v1/fleet", "getFleet",
    "Each host's epoch, position and lease, or not_found on a host that stands alone"};
inline constexpr Operation<ByHostName, HostRemoval> kRemoveHost{
    "DELETE", "/v1/fleet/hosts/{name}", "removeHost",
    "Forget a host whose lease has lapsed, and revoke what it delegated"};

}  // namespace capfence::protocol
