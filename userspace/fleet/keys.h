// Where the fleet keeps things in etcd. docs/internals/fleet-protocol.md lists them.
#pragma once

#include "fleet/records.h"

namespace capfence::fleet {

struct Keys {
  std::string prefix;

  std::string Head() const { return prefix + "head"; }
  std::string Log() const { return prefix + "log/"; }
  std::string Log(Position position) const { return fmt::format("{}{:020}", Log(), position); }
  std::string Snapshot() const { return prefix + "snapshot"; }
  std::string Parts() const { return prefix + "parts/"; }
  std::string Hosts() const { return prefix + "hosts/"; }
  std::string Host(MemberId member) const { return fmt::format("{}{:016x}", Hosts(), member); }
  std::string Inbox(MemberId member) const {
    return fmt::format("{}inbox/{:016x}/", prefix, member);
  }
};

}  // namespace capfence::fleet
