// Plans the making and revoking of capabilities, and holds the checks that every new one passes.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/effective_policy.h"
#include "graph/graph.h"

namespace capfence {

struct Terms {
  std::vector<std::string> except;  // Parsed once the class is known.
  std::optional<std::chrono::nanoseconds> ttl;
  bool delegable = true;
  CapabilityId id = 0;   // 0: a fresh one.
  LinkFollower resolve;  // The graph itself never looks at files. Unset: each path names itself.
};

Result<Change> PlanMint(const Graph& graph, const Principal& actor, const Sandbox& holder,
                        Class cls, const std::vector<std::string>& scopes, const Terms& terms,
                        BootTime now);

Change PlanRevoke(const Graph& graph, const Principal& actor, const Capability& capability);

// The steps that minting, delegating and creating a sandbox share.

Result<std::vector<Scope>> ParseScopes(Class cls, const std::vector<std::string>& texts, Use use,
                                       const LinkFollower& resolve);

// For what a request lists, before any work on it.
Result<> CheckScopeCount(const Limits& limits, size_t count);

// Fails with `bad_scope` for one that would take nothing from `allow`.
Result<std::vector<Scope>> ParseExceptions(Class cls, const Terms& terms,
                                           const std::vector<Scope>& allow);

// The exceptions that take something away from `allow`.
std::vector<Scope> Relevant(std::vector<Scope> exceptions, const std::vector<Scope>& allow);

// With a fresh id and its link. It expires no later than `parent`, which may be null.
Capability NewCapability(const Graph& graph, const Sandbox& holder, const Capability* parent,
                         Class cls, ScopeSet scopes, const Terms& terms, BootTime now);

Result<> CheckNotStale(const Graph& graph, Class cls, EpochNumber epoch, const Sandbox& sandbox);
Result<> CheckAllowed(const Sandbox& holder, const EffectivePolicy& effective, Class cls,
                      const ScopeSet& scopes);

// Whether `holder` has room for `added`, and could then use each of the first `asked_for`.
Result<> CheckGrantable(const Graph& graph, const Sandbox& holder,
                        std::span<const Capability> added, BootTime now, size_t asked_for = 1);

// The fields that describe a capability in the audit log.
std::vector<Fact> FactsOf(const Capability& capability, const Sandbox& holder,
                          bool with_scopes = true);

}  // namespace capfence
