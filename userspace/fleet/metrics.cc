#include "fleet/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>

#include <algorithm>

namespace capfence::fleet {

void AddMetrics(const Overview& overview, prometheus::Registry& registry) {
  const std::string prefix = "capfence_fleet_";
  const auto gauge = [&](const char* name, const char* help) -> auto& {
    return prometheus::BuildGauge().Name(prefix + name).Help(help).Register(registry);
  };
  const auto set = [&](const char* name, const char* help, uint64_t value) {
    gauge(name, help).Add({}).Set(static_cast<double>(value));
  };
  const auto count = [&](const char* name, const char* help, uint64_t value) {
    prometheus::BuildCounter()
        .Name(prefix + name)
        .Help(help)
        .Register(registry)
        .Add({})
        .Increment(static_cast<double>(value));
  };
  gauge("lease_seconds", "What is left of this host's lease.")
      .Add({})
      .Set(static_cast<double>(overview.lease_left) / 1e9);
  set("position", "The latest record of the log that this host has.", overview.position);
  set("epoch", "The latest epoch in the log.", overview.epoch);
  set("delegations", "Live delegations between hosts.", overview.delegations);
  set("unconfirmed_revocations", "Exports revoked here that another host may still honour.",
      overview.unconfirmed);
  count("lease_lapses_total", "Lapses of this host's lease that its daemon has seen.",
        overview.lapses);
  count("etcd_failures_total", "Requests to etcd that failed or timed out.",
        overview.etcd_failures);
  auto& hosts = gauge("hosts", "Hosts, by their leases as this one sees them.");
  for (const char* lease : {"held", "lapsed", "unknown"}) {
    hosts.Add({{"lease", lease}})
        .Set(
            static_cast<double>(std::ranges::count(overview.hosts, lease, &Overview::Host::lease)));
  }
}

}  // namespace capfence::fleet
