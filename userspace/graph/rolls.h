// Plans the publishing of epochs and the moving of sandboxes between them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/sandboxes.h"

namespace capfence {

struct Publication {
  std::optional<EpochNumber> number;  // None: the latest plus one.
  std::optional<EpochNumber> if_latest;
  bool apply = false;  // Move every sandbox to it, in the same commit.
  bool force = false;
};

Result<EpochNumber> ChooseNumber(EpochNumber latest, const Publication& request);

// `epoch` has everything but its number.
Result<Change> PlanPublish(const Graph& graph, const Principal& actor, Epoch epoch,
                           const Publication& request);

// For an epoch that the fleet has numbered, and so that no host can refuse.
Change PlanAdopt(const Graph& graph, Epoch epoch, bool apply);
// Makes stale what an epoch narrows, since a sandbox of another host is about to be bound to it.
Change PlanBinding(const Graph& graph, EpochNumber number);

Result<Change> PlanRebind(const Graph& graph, const Principal& actor, const Selected& sandboxes,
                          std::optional<EpochNumber> target);

// The sandboxes that a first binding to `policy` would leave with a newly stale class.
std::vector<std::string> WouldGoStale(const Graph& graph, const Policy& policy);

// A loaded seccomp filter can't be replaced. `filters` has the epochs of those in use.
using FiltersInUse = std::map<SandboxId, std::set<EpochNumber>>;
// False if no epoch that a task could be running under has a call that `move` takes away. Listing
// the filters in use visits every task of the host.
bool MayOutdateFilters(const Graph& graph, const Change& move);
Result<> CheckFilters(const Graph& graph, const Change& move, const FiltersInUse& filters);

// The epoch that a change's sandbox will be bound to, which that change may itself publish.
const Epoch& EpochAfter(const Graph& graph, const Change& change, const Sandbox& sandbox);

}  // namespace capfence
