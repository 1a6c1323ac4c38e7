// The maps in plain memory, with no hook to read them. Like pinned maps, they outlive whoever opens
// them.
#pragma once

#include <linux/bpf.h>
#include <sys/mman.h>

#include <cstring>
#include <set>

#include "kernel/denials.h"
#include "kernel/mirror.h"
#include "tests/unit/policy/helpers.h"

namespace capfence {

class MemoryMaps {
 public:
  explicit MemoryMaps(const Limits& limits) : sizes_(SizesFor(limits, {})) {
    sizes_["cf_rules"] = 1;  // Pages.
  }

  Maps Open() {
    Maps maps;
    maps.fence = Array<cf_fence>("cf_fence", 1).data();
    maps.config = Array<cf_config>("cf_config", 1).data();
    maps.host = Array<cf_host>("cf_host", 1).data();
    maps.pending = Array<cf_pending>("cf_pending", 1).data();
    maps.sandboxes = Array<cf_sandbox>("cf_sandboxes");
    maps.accounts = Array<cf_account>("cf_accounts");
    maps.repeats = Array<cf_repeat>("cf_repeats");
    maps.bindings = Array<cf_binding>("cf_bindings");
    maps.ceilings = Array<cf_ceiling>("cf_ceilings");
    maps.capabilities = Array<cf_capability>("cf_capabilities");
    maps.buckets = Array<cf_bucket>("cf_buckets");
    maps.rules = RulePages(MapFile("cf_rules", CF_PAGE_RULES * sizeof(cf_rule)));
    return maps;
  }

  DenialRing OpenRing() {
    return {-1, kRingBytes, MapFile("consumer", page_), MapFile("producer", page_ + kRingBytes)};
  }

  // As a hook would. The ring never wraps here.
  void AddDenial(const cf_denial& denial) {
    const std::span<char> ring = Array<char>("producer", page_ + kRingBytes);
    uint64_t& end = *reinterpret_cast<uint64_t*>(ring.data());
    const std::span<char> record = ring.subspan(page_ + end, BPF_RINGBUF_HDR_SZ + sizeof(denial));
    const uint32_t length = sizeof(denial);
    std::memcpy(record.data(), &length, sizeof(length));
    std::memcpy(record.data() + BPF_RINGBUF_HDR_SZ, &denial, sizeof(denial));
    end += record.size();
  }

  // A line for each sandbox and capability that a hook would find now, as ExpectedOf writes them.
  std::set<std::string> InForce() {
    const Maps maps = Open();
    const Fence fence = maps.fence->value;
    std::map<Slot, std::set<uint32_t>> holders;  // Of the rules that can be found, by capability.
    for (const cf_bucket& bucket : maps.buckets) {
      for (Slot at = bucket.head; at != 0; at = maps.rules.entries()[at].next) {
        const cf_rule& rule = maps.rules.entries()[at];
        if (rule.key.owner_kind == CF_OWNER_SANDBOX)
          holders[rule.capability].insert(rule.key.owner);
      }
    }
    std::set<std::string> lines;
    for (const cf_sandbox& entry : maps.sandboxes.subspan(CF_PROBE_SLOT + 1)) {
      const cf_binding* binding = &maps.bindings[entry.binding];
      while (binding->from > fence) binding = &maps.bindings[binding->previous];
      if (entry.id == 0 || binding->sandbox_id != entry.id || entry.destroyed_at <= fence) continue;
      ClassSet stale;
      for (size_t i = 0; i < kClassCount; ++i) stale[i] = binding->classes[i].stale != 0;
      lines.insert(SandboxLine(entry.id, binding->epoch, binding->suspended != 0, stale));
    }
    for (const auto& [slot, owners] : holders) {
      const cf_capability& entry = maps.capabilities[slot];
      if (entry.from > fence || entry.revoked_at <= fence) continue;
      for (const uint32_t owner : owners)
        lines.insert(CapabilityLine(entry.id, maps.sandboxes[owner].id));
    }
    return lines;
  }

  static std::set<std::string> ExpectedOf(const Graph& graph) {
    std::set<std::string> lines;
    for (const Sandbox* one : graph.LiveSandboxes()) {
      lines.insert(SandboxLine(one->id, one->epoch, one->suspended,
                               graph.epochs().Stale(one->epoch, one->group)));
    }
    for (const auto& [id, capability] : graph.capabilities()) {
      if (!capability.revoked()) lines.insert(CapabilityLine(id, capability.holder));
    }
    return lines;
  }

 private:
  static constexpr size_t kRingBytes = size_t{1} << 20;

  static std::string SandboxLine(SandboxId id, EpochNumber epoch, bool suspended, ClassSet stale) {
    return fmt::format("sandbox {} epoch {} suspended {} stale {}", id, epoch, suspended,
                       stale.to_string());
  }
  static std::string CapabilityLine(CapabilityId id, SandboxId holder) {
    return fmt::format("capability {} of {}", FormatCapabilityId(id), holder);
  }

  Mapping MapFile(const std::string& name, size_t bytes) {
    Fd& file = files_[name];
    if (!file) file.Reset(memfd_create(name.c_str(), MFD_CLOEXEC));
    if (ftruncate(file.get(), static_cast<off_t>(bytes)) != 0)
      throw std::runtime_error("cannot size " + name);
    return Must(MapMemory(file.get(), bytes, 0, true));
  }

  template <typename Entry>
  std::span<Entry> Array(const std::string& name, size_t entries = 0) {
    if (entries == 0) entries = sizes_.at(name);
    Mapping& memory = mappings_[name];
    if (!memory) memory = MapFile(name, entries * sizeof(Entry));
    return {reinterpret_cast<Entry*>(memory.get()), entries};
  }

  size_t page_ = getpagesize();
  MapSizes sizes_;
  std::map<std::string, Fd> files_;
  std::map<std::string, Mapping> mappings_;
};

}  // namespace capfence
