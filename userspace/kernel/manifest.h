// What a daemon does with each map that an earlier one pinned. docs/internals/formats.md explains
// the rules.
#pragma once

#include <capfence/maps.h>

#include <functional>
#include <optional>
#include <span>

#include "kernel/map_layout.h"

struct bpf_map;
struct bpf_object;

namespace capfence {

enum class MapUpgrade : uint8_t {
  kKeep,     // Old and new hooks share it, so its layout can't change.
  kRebuild,  // An array that only the daemon writes. If its layout changed, it is copied to a new
             // one.
  kCreate,   // Nothing is lost with it. If its layout changed or it is missing, it starts empty.
};

struct ManifestEntry {
  const char* name;
  MapUpgrade upgrade = MapUpgrade::kKeep;
  uint32_t since = 1;                  // The layout version that brought it. Before, it is created.
  uint32_t frozen_bytes = UINT32_MAX;  // Of a value. The rest is scratch space.
};

std::span<const ManifestEntry> MapManifest();
// The maps that only the programs for taps have.
std::span<const ManifestEntry> FlowManifest();

// What to do this time: a map whose layout is the same is kept, whatever its entry allows.
// `version` is that of the pinned maps. Fails if running sandboxes would not survive.
Result<MapUpgrade> PlanUpgrade(const ManifestEntry& entry, uint32_t version,
                               const std::optional<MapLayout>& pinned, const MapLayout& ours);

// For a map of maps, the value is that of the inner ones.
MapLayout LayoutOf(const bpf_object* object, bpf_map* map);

// Gives `object` the pinned maps that are kept, calls `load`, and then fills the maps that are
// rebuilt. No pinned map is changed.
Result<> TakeOverMaps(bpf_object* object, std::span<const ManifestEntry> manifest,
                      const std::string& pin_dir, uint32_t version,
                      const std::function<Result<>()>& load);

}  // namespace capfence
