// Keeps the maps equal to the graph: stages a commit, stores the fence, and reclaims what no hook
// can reach any more. docs/internals/fence.md gives the protocol.
#pragma once

#include <boost/unordered/unordered_flat_set_fwd.hpp>
#include <map>
#include <span>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "graph/effective_policy.h"
#include "graph/graph.h"
#include "graph/restriction.h"
#include "kernel/grace.h"
#include "kernel/maps.h"
#include "kernel/rule_table.h"
#include "kernel/slots.h"

namespace capfence {

// What a sandbox's cf_binding says of one class.
cf_class_terms TermsOf(const EffectivePolicy& effective, Class cls, Slot ceiling);
bool SameTerms(const cf_binding& a, const cf_binding& b);
// Whether `next` could deny a use of the class that `current` allows.
bool MayNarrow(const cf_binding& current, const cf_binding& next, Class cls);

struct MapUse {
  std::string_view map;
  size_t used = 0;
  size_t size = 0;
};

// One thread stages and reclaims. It takes the graph's mutex for one entry at a time, so that
// another can commit a restriction in between.
class Mirror {
 public:
  Mirror(Maps maps, GracePeriod grace, FairMutex& mutex);

  // Takes over the maps as an earlier daemon left them, and completes a commit that it had
  // recorded. The graph is at the kernel's fence, or ahead of it.
  Result<> Recover(const Graph& graph);

  // Fails with `limit` unless the maps have room for a planned change. Once this has passed,
  // staging is plain stores to memory and cannot fail. Taking access away always fits.
  Result<> Reserve(const Graph& graph, const Change& change, size_t touched);
  // Writes what the graph has just applied, where it counts for nothing yet. Another call before
  // the commit adds to that.
  void Stage(const Graph& graph, const Change& change, std::span<const SandboxId> touched);
  // Call these two under the mutex. Stamp gives all that is staged this number, and Commit puts it
  // in force.
  void Stamp(Fence fence);
  void Commit(Fence fence) { AtomicStore(maps_.fence->value, fence); }
  Fence fence() const { return AtomicLoad(maps_.fence->value); }

  // Any thread may call these two, under the mutex.
  InForce WhatIsInForce() const;
  // Puts a change from PlanAhead in force. `journal` is called first, once there is known to be
  // room. If either refuses, nothing is changed.
  bool CommitAhead(const Graph& graph, const Change& change, const std::function<bool()>& journal);

  void Forget(std::span<const SandboxId> sandboxes, std::span<const CapabilityId> capabilities);
  // Does what reclaiming it can without waiting. Returns whether there is more to do.
  bool Reclaim();

  Slot SlotOf(SandboxId id) const { return sandboxes_.at(id); }
  cf_sandbox& EntryOf(SandboxId id) const { return maps_.sandboxes[SlotOf(id)]; }
  cf_sandbox& EntryAt(Slot slot) const { return maps_.sandboxes[slot]; }
  cf_account& AccountOf(SandboxId id) const { return maps_.accounts[SlotOf(id)]; }
  const Maps& maps() const { return maps_; }
  cf_config& config() const { return *maps_.config; }
  std::vector<MapUse> Use() const;

 private:
  using CeilingKey = std::tuple<Class, std::vector<Scope>, std::vector<Scope>>;
  using CeilingCache = std::map<const ClassRule*, Slot>;  // Saves comparing rules, within a commit.

  struct MirroredCapability {
    Slot slot = 0;
    std::vector<Slot> rules;
  };
  struct MirroredCeiling {
    std::map<CeilingKey, Slot>::iterator key;
    std::vector<Slot> rules;
  };
  // Entries that only a hook with an old fence value can still need.
  struct Garbage {
    std::vector<Slot> sandboxes, bindings, ceilings, capabilities, rules;
    bool empty() const;
  };

  static CeilingKey KeyOf(Class cls, const ClassRule& rule);
  Result<> TryReserve(const Graph& graph, const Change& change, size_t touched,
                      size_t spare_bindings);
  // Call these two under the mutex.
  Slot AddBinding(const cf_binding& binding);
  Slot BindingInForce(const cf_sandbox& entry) const;

  __u64* NarrowedWord(SandboxId id, Class cls) const;  // Null if the class has none.
  bool KeepsInotifyAccess(const Graph& graph, const Sandbox& sandbox, EpochNumber before) const;
  void StageSandbox(const Sandbox& sandbox);
  void StageCapability(const Capability& capability);
  void LinkRules(const Capability& capability, const ScopeSet& scopes,
                 MirroredCapability& mirrored);
  void LinkRules(Slot ceiling, Class cls, const ScopeSet& scopes);
  void StageBinding(const Graph& graph, const Sandbox& sandbox, CeilingCache& cache);
  Slot StageCeiling(Class cls, const ClassRule& rule, CeilingCache& cache);

  // In restrict.cc.
  cf_binding Restricted(const Graph& graph, const Sandbox& sandbox, bool suspended,
                        const boost::unordered_flat_set<CapabilityId>& revoked) const;
  void ReplaceBinding(cf_sandbox& entry, const cf_binding& binding);

  // In reclaim.cc.
  void ReleaseCeilings(const cf_binding& binding, Garbage& garbage);
  void Free(const Garbage& garbage);
  void EndGracePeriod();
  Result<> ReclaimAll();

  // In recovery.cc.
  void AdoptSandboxes(const Graph& graph);
  void AdoptCeilings(const cf_binding& binding, const Ceiling& ceiling);
  void AdoptCapabilities(const Graph& graph);
  void AdoptRules();
  Result<> AddHostRules(const Graph& graph);

  Maps maps_;
  GracePeriod grace_;
  FairMutex* mutex_;
  RuleTable rules_;
  SlotPool sandbox_slots_, binding_slots_, ceiling_slots_, capability_slots_;
  std::unordered_map<SandboxId, Slot> sandboxes_;
  std::unordered_map<CapabilityId, MirroredCapability> capabilities_;
  std::map<CeilingKey, Slot> ceiling_keys_;
  std::unordered_map<Slot, MirroredCeiling> ceilings_;

  std::vector<uint32_t> ceiling_users_;  // By slot: the bindings that have it.

  // What the next commit stamps with its number.
  struct Staged {
    std::vector<__u64*> starts;  // Each is set to that number.
    std::vector<__u64*> ends;    // Each is too, unless it has an earlier one.
    std::vector<Slot> bindings;
  };
  Staged staged_;
  size_t reserved_bindings_ = 0;  // Reserved for the commit that is under way.

  // Garbage moves one step with each grace period. After the first no hook has a fence value at
  // which it mattered, so it can be unlinked. After the second no hook is on it.
  Garbage retired_, unneeded_, unlinked_;
};

}  // namespace capfence
