// Keeps the maps equal to the graph: stages a commit, stores the fence, and reclaims what no hook
// can reach any more. docs/fence.md gives the protocol.
#pragma once

#include <map>
#include <span>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "kernel/grace.h"
#include "kernel/maps.h"
#include "kernel/rule_table.h"
#include "kernel/slots.h"

namespace capfence {

struct MapUse {
  std::string_view map;
  size_t used = 0;
  size_t size = 0;
};

class Mirror {
 public:
  Mirror(Maps maps, GracePeriod grace);

  // Takes over the maps as an earlier daemon left them, and completes a commit that it had
  // recorded. The graph is at the kernel's fence, or one ahead.
  Result<> Recover(const Graph& graph);

  // Fails with `limit` unless the maps have room for a planned change. Once this has passed,
  // staging is plain stores to memory and cannot fail. Taking access away always fits.
  Result<> Reserve(const Graph& graph, const Change& change, size_t touched);
  // Writes what the graph has just applied, stamped with a fence that the kernel has not reached.
  void Stage(const Graph& graph, const Change& change, std::span<const SandboxId> touched);
  void Commit(Fence fence) { Publish(maps_.fence->value, fence); }

  void Forget(std::span<const SandboxId> sandboxes, std::span<const CapabilityId> capabilities);
  // Does what reclaiming it can without waiting. Returns whether there is more to do.
  bool Reclaim();

  Slot SlotOf(SandboxId id) const { return sandboxes_.at(id); }
  cf_sandbox& EntryOf(SandboxId id) const { return maps_.sandboxes[SlotOf(id)]; }
  cf_sandbox& EntryAt(Slot slot) const { return maps_.sandboxes[slot]; }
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
    size_t users = 0;
    std::vector<Slot> rules;
  };
  // Entries that only a hook with an old fence value can still need.
  struct Garbage {
    std::vector<Slot> sandboxes, bindings, ceilings, capabilities, rules;
    bool empty() const;
  };

  static CeilingKey KeyOf(Class cls, const ClassRule& rule);
  Result<> TakeRoom(const Graph& graph, const Change& change, size_t touched);

  void StageSandbox(const Sandbox& sandbox);
  void StageCapability(const Capability& capability);
  void StageBinding(const Graph& graph, const Sandbox& sandbox, CeilingCache& cache);
  Slot StageCeiling(Class cls, const ClassRule& rule, CeilingCache& cache);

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

  Maps maps_;
  GracePeriod grace_;
  RuleTable rules_;
  SlotPool sandbox_slots_, binding_slots_, ceiling_slots_, capability_slots_;
  std::unordered_map<SandboxId, Slot> sandboxes_;
  std::unordered_map<CapabilityId, MirroredCapability> capabilities_;
  std::map<CeilingKey, Slot> ceiling_keys_;
  std::unordered_map<Slot, MirroredCeiling> ceilings_;

  // Garbage moves one step with each grace period. After the first no hook has a fence value at
  // which it mattered, so it can be unlinked. After the second no hook is on it.
  Garbage retired_, unneeded_, unlinked_;
};

}  // namespace capfence
