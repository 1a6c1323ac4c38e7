// The maps that user space writes, mapped into its memory.
#pragma once

#include <atomic>
#include <set>
#include <span>
#include <type_traits>

#include "base/checkpoint.h"
#include "graph/model.h"
#include "kernel/programs.h"

namespace capfence {

using Slot = uint32_t;

// For a word that a hook may be reading or writing. Everything written earlier is visible first.
template <typename Word>
void AtomicStore(Word& word, std::type_identity_t<Word> value) {
  Checkpoint("store");
  std::atomic_ref(word).store(value);
}

template <typename Word>
Word AtomicLoad(Word& word) {
  return std::atomic_ref(word).load();
}

bool NextKey(int map_fd, const void* key, void* next);

template <typename Key>
std::vector<Key> KeysOf(int map_fd) {
  std::vector<Key> keys;
  for (Key key{}; NextKey(map_fd, keys.empty() ? nullptr : &keys.back(), &key);)
    keys.push_back(key);
  return keys;
}

inline constexpr uint32_t kMostHostNames = 65536;
inline constexpr uint32_t kMostTaps = 8192;
inline constexpr uint32_t kMostContainers = 8192;

// What the maps must have room for, beside the limits of the graph.
struct KernelLimits {
  size_t tasks = 131072;
  size_t ring_bytes = size_t{4} << 20;
  size_t denial_rate = 500;  // Of one sandbox: the records that it may leave in a second,
  size_t agent_rate = 100;   // and its requests to agent.sock.
};
cf_rate RecordRate(const KernelLimits& limits);
cf_rate RequestRate(const KernelLimits& limits);
MapSizes SizesFor(const Limits& limits, const KernelLimits& kernel);

class Maps {
 public:
  static Result<Maps> Open(const Programs& programs);

  // For new maps, before any hook is attached.
  void Format(uint64_t store_id, Fence first_fence, const Limits& limits);

  // At each start, before the hooks are attached.
  Result<> DescribeHost(const Programs& programs) const;
  // Once the module vhost_vsock is loaded. Until then no VMM can start a guest with a CID.
  Result<> DescribeVsock() const;
  // Once the module tun is loaded. Until then the hooks can't tell one tap from another.
  Result<> DescribeTun() const;
  // Recounts the totals from which the hooks work out each family's share. A total is also wrong
  // for a moment while a hook is between updating two counters. So if `earlier` is given, a total
  // is corrected only if it was wrong by the same amount then. Returns the errors that it left.
  using Drift = std::set<std::pair<const void*, int64_t>>;
  Drift Recount(const Drift* earlier) const;

  // The slot of the topmost sandbox at or above this one.
  Slot FamilyOf(Slot slot) const {
    return sandboxes[slot].family != 0 ? sandboxes[slot].family : slot;
  }

  static constexpr Slot kProbeBinding = 1;

  cf_fence* fence = nullptr;
  cf_config* config = nullptr;
  cf_host* host = nullptr;
  cf_pending* pending = nullptr;
  std::span<cf_sandbox> sandboxes;
  std::span<cf_account> accounts;
  std::span<cf_repeat> repeats;
  std::span<cf_binding> bindings;
  std::span<cf_ceiling> ceilings;
  std::span<cf_capability> capabilities;
  std::span<cf_bucket> buckets;
  RulePages rules;

 private:
  template <typename Entry>
  Result<std::span<Entry>> Map(const Programs& programs, const char* name);

  std::vector<Mapping> mappings_;
};

// Drops the hand-overs of files that were closed, and those to sandboxes that are gone.
// Returns how many each sandbox has left.
std::map<SandboxId, int> SweepHandovers(const Programs& programs,
                                        const std::map<SandboxId, Sandbox>& sandboxes);

}  // namespace capfence
