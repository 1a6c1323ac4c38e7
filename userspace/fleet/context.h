// What the parts of the fleet's code on one host share.
#pragma once

#include <functional>

#include "controller/services/fleet.h"
#include "fleet/peers.h"

namespace capfence::fleet {

template <typename T = void>
using Done = std::function<void(Result<T>)>;

struct Context {
  const Graph& graph() const { return controller.graph(); }
  const Ledger& ledger() const { return replica.ledger(); }
  MemberId self() const { return replica.self(); }
  Position position() const { return replica.head().position; }
  BootTime lease() const { return options.lease.count() * BootTime{1'000'000}; }
  BootTime sync_interval() const { return lease() / 5; }
  bool HoldsLease() const { return graph().lease() > BootNow(); }

  // Whether the ledger lacks this host as it is configured, or has yet to hear of lost records.
  bool NeedsJoin() const;
  // A member that only waits to join with a shorter lease can revoke meanwhile.
  bool CanRevoke() const { return replica.own_entry() != nullptr && !replica.lost_history(); }
  Result<MemberId> FindHost(const std::string& host) const;
  // A sync is the transaction that writes this host's status and reads the log. A scan is a sync
  // that also reads every host's status.
  void SyncNow() { next_sync = 0; }
  void ScanInNextSync() { next_scan = 0; }
  void ScanNow();
  // Writes a `fleet` record to the audit log.
  void Report(std::string change, std::string host = "") const;

  template <typename T>
  std::string Sign(std::string_view kind, const T& value) const {
    return replica.signer().Sign(kind, Encode(value));
  }
  template <typename T>
  Result<T> Verify(std::string_view kind, std::string_view signed_text) const {
    return Decode<T>(replica.signer().Verify(kind, signed_text).value_or(""));
  }

  const FleetOptions options;
  FleetService& controller;
  Replica replica;
  const std::function<void()> wake;  // Has Fleet::Step called soon.
  Etcd etcd;
  const Keys keys{options.prefix};
  Peers peers;
  BootTime next_sync = 0;
  BootTime next_scan = 0;
  BootTime lease_held_since = BootNow();  // With no lapse that this daemon knows of.
};

}  // namespace capfence::fleet
