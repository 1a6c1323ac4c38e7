#include "kernel/manifest.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include <array>
#include <memory>

#include "base/fd.h"
#include "kernel/mapping.h"

namespace capfence {
namespace {

constexpr auto kManifest = std::to_array<ManifestEntry>({
    {"cf_fence", MapUpgrade::kKeep},
    {"cf_config", MapUpgrade::kKeep},
    {"cf_sandboxes", MapUpgrade::kKeep},
    {"cf_bindings", MapUpgrade::kRebuild},
    {"cf_ceilings", MapUpgrade::kRebuild},
    {"cf_capabilities", MapUpgrade::kRebuild},
    {"cf_buckets", MapUpgrade::kRebuild},
    {"cf_rules", MapUpgrade::kKeep},
    {"cf_tags", MapUpgrade::kKeep, 1, sizeof(cf_tag_header)},
    {"cf_open_files", MapUpgrade::kKeep},
    {"cf_handed_over", MapUpgrade::kKeep},
    {"cf_owners", MapUpgrade::kKeep},
    {"cf_guarded", MapUpgrade::kKeep},
    {"cf_notes", MapUpgrade::kKeep},
    {"cf_callers", MapUpgrade::kKeep},
    {"cf_proxied", MapUpgrade::kCreate},
    {"cf_learned", MapUpgrade::kCreate},
    {"cf_watches", MapUpgrade::kKeep},
    {"cf_denials", MapUpgrade::kKeep},
    {"cf_host", MapUpgrade::kKeep, 2},
    {"cf_accounts", MapUpgrade::kKeep, 2},
    {"cf_repeats", MapUpgrade::kKeep, 2},
    {"cf_pending", MapUpgrade::kKeep, 2},
    {"cf_file_states", MapUpgrade::kKeep, 2},
    {"cf_terminals", MapUpgrade::kKeep, 2},
    {"cf_launches", MapUpgrade::kKeep, 2},
    {"cf_inspections", MapUpgrade::kCreate},
    {"cf_log_floods", MapUpgrade::kCreate},
    {"cf_listeners", MapUpgrade::kCreate},
    {"cf_host_names", MapUpgrade::kKeep, 3},
    {"cf_steering", MapUpgrade::kKeep, 3},
    {"cf_broker_rates", MapUpgrade::kCreate},
    {"cf_passes", MapUpgrade::kCreate},
    {"cf_servers", MapUpgrade::kCreate},
    {"cf_users", MapUpgrade::kKeep, 4},
    {"cf_taps", MapUpgrade::kKeep, 5},
    {"cf_containers", MapUpgrade::kKeep, 5},
});

constexpr auto kFlowManifest = std::to_array<ManifestEntry>({
    {"cf_tap_outgoing", MapUpgrade::kCreate},
    {"cf_tap_incoming", MapUpgrade::kCreate},
    {"cf_tap_steered", MapUpgrade::kCreate},
    {"cf_tap_queries", MapUpgrade::kCreate},
    {"cf_tap_fragments", MapUpgrade::kCreate},
});

Result<MapLayout> LayoutInKernel(const Fd& map) {
  bpf_map_info info{};
  uint32_t length = sizeof(info);
  if (bpf_obj_get_info_by_fd(map.get(), &info, &length) != 0) return FailErrno("read it");
  if (info.type == BPF_MAP_TYPE_ARRAY_OF_MAPS) {
    const uint32_t first = 0;
    uint32_t inner = 0;
    if (bpf_map_lookup_elem(map.get(), &first, &inner) != 0) return FailErrno("read its pages");
    CF_ASSIGN(MapLayout layout, LayoutInKernel(Fd(bpf_map_get_fd_by_id(inner))));
    layout.type = info.type;
    return layout;
  }
  const std::unique_ptr<btf, decltype(&btf__free)> types(
      info.btf_id != 0 ? btf__load_from_kernel_by_id(info.btf_id) : nullptr, btf__free);
  if (info.btf_id != 0 && !types) return FailErrno("read its BTF");
  return MapLayout{info.type, DescribeType(types.get(), info.btf_key_type_id, info.key_size),
                   DescribeType(types.get(), info.btf_value_type_id, info.value_size)};
}

struct RebuiltMap {
  bpf_map* map;
  Fd pinned;
  uint32_t pinned_value_size;
  LayoutConverter converter;
};

Result<> TakeOverMap(bpf_object* object, const ManifestEntry& entry, const std::string& path,
                     uint32_t version, std::vector<RebuiltMap>& rebuilt) {
  bpf_map* map = bpf_object__find_map_by_name(object, entry.name);
  Fd pinned(bpf_obj_get(path.c_str()));
  if (!pinned && errno != ENOENT) return FailErrno("open it");
  std::optional<MapLayout> theirs;
  if (pinned) {
    CF_ASSIGN(theirs, LayoutInKernel(pinned));
  }
  const MapLayout ours = LayoutOf(object, map);
  CF_ASSIGN(const MapUpgrade upgrade, PlanUpgrade(entry, version, theirs, ours));
  if (upgrade == MapUpgrade::kKeep) {
    if (bpf_map__reuse_fd(map, pinned.get()) != 0) return FailErrno("reuse it");
  } else if (upgrade == MapUpgrade::kRebuild) {
    // Other maps refer to its entries by their indexes, so those stay.
    CF_ASSIGN(const uint32_t entries, MaxEntries(pinned.get()));
    if (bpf_map__set_max_entries(map, entries) != 0) return FailErrno("size its successor");
    CF_ASSIGN(LayoutConverter converter, LayoutConverter::Between(theirs->value, ours.value));
    rebuilt.push_back({map, std::move(pinned), theirs->value.size, std::move(converter)});
  }
  return {};
}

}  // namespace

std::span<const ManifestEntry> MapManifest() { return kManifest; }
std::span<const ManifestEntry> FlowManifest() { return kFlowManifest; }

Result<MapUpgrade> PlanUpgrade(const ManifestEntry& entry, uint32_t version,
                               const std::optional<MapLayout>& pinned, const MapLayout& ours) {
  const bool disposable = entry.upgrade == MapUpgrade::kCreate;
  if (!pinned) {
    if (disposable || entry.since > version) return MapUpgrade::kCreate;
    return Fail(Code::kSystem, "it is missing");
  }
  const Result<> same_keys = pinned->type == ours.type
                                 ? CheckSameLayout(pinned->key, ours.key)
                                 : Fail(Code::kSystem, "it is of another type");
  const Result<> same = same_keys.and_then(
      [&] { return CheckSameLayout(pinned->value, ours.value, entry.frozen_bytes); });
  if (same) return MapUpgrade::kKeep;
  if (disposable) return MapUpgrade::kCreate;
  if (entry.upgrade == MapUpgrade::kKeep || !same_keys) return Failure(same.error());
  CF_TRY(LayoutConverter::Between(pinned->value, ours.value));
  return MapUpgrade::kRebuild;
}

MapLayout LayoutOf(const bpf_object* object, bpf_map* map) {
  const btf* types = bpf_object__btf(object);
  const bpf_map_type type = bpf_map__type(map);
  if (type == BPF_MAP_TYPE_ARRAY_OF_MAPS) map = bpf_map__inner_map(map);
  return {type, DescribeType(types, bpf_map__btf_key_type_id(map), bpf_map__key_size(map)),
          DescribeType(types, bpf_map__btf_value_type_id(map), bpf_map__value_size(map))};
}

Result<> TakeOverMaps(bpf_object* object, std::span<const ManifestEntry> manifest,
                      const std::string& pin_dir, uint32_t version,
                      const std::function<Result<>()>& load) {
  std::vector<RebuiltMap> rebuilt;
  for (const ManifestEntry& entry : manifest) {
    const std::string path = fmt::format("{}/{}", pin_dir, entry.name);
    if (const Result<> taken = TakeOverMap(object, entry, path, version, rebuilt); !taken) {
      return Fail(Code::kSystem,
                  "cannot take over the pinned map {}: {}. The earlier hooks go on enforcing", path,
                  taken.error().detail);
    }
  }
  CF_TRY(load());
  for (const auto& [map, pinned, old_size, converter] : rebuilt) {
    const size_t entries = bpf_map__max_entries(map);
    const size_t size = bpf_map__value_size(map);
    CF_ASSIGN(const Mapping from, MapMemory(pinned.get(), entries * old_size, 0, false));
    CF_ASSIGN(const Mapping to, MapMemory(bpf_map__fd(map), entries * size, 0, true));
    for (size_t i = 0; i < entries; ++i) {
      converter.Convert({from.get() + i * old_size, old_size}, {to.get() + i * size, size});
    }
  }
  return {};
}

}  // namespace capfence
