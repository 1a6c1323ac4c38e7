#include "kernel/manifest.h"

#include <array>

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
    {"cf_proxied", MapUpgrade::kKeep},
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
});

}  // namespace

std::span<const ManifestEntry> MapManifest() { return kManifest; }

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

}  // namespace capfence
