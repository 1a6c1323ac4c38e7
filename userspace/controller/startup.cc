#include "controller/startup.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include "base/paths.h"
#include "kernel/doctor.h"
#include "kernel/host_setup.h"
#include "kernel/probe.h"

namespace capfence {

namespace {

Error WithFix(Error error) {
  if (error.code == Code::kUnsupportedHost) error.detail += fmt::format(": {}", kEnforcementFix);
  return error;
}

Failure Unrelated(const Pins& pins, std::string_view problem) {
  return Fail(Code::kSystem,
              "the maps in {} {}. They go on enforcing. Restore the right store, or end the "
              "sandboxes' tasks and run `capfenced --unload --force`",
              pins.dir(), problem);
}

// An empty pin folder usually means a reboot. It must not mean a mistyped --pin-dir.
Result<> CheckNotPinnedElsewhere(Store& store) {
  CF_ASSIGN(const std::string folder, store.LastPinFolder());
  if (folder.empty() || access(folder.c_str(), F_OK) != 0) return {};
  CF_ASSIGN(const std::optional<cf_config> pinned, Pins(folder).ReadConfig());
  if (!pinned || pinned->store_id != store.id()) return {};
  return Fail(Code::kSystem,
              "this state store's maps are pinned in {}: give that as --pin-dir, or unload it",
              folder);
}

// The store can lack what the journal has, and can have one commit that the kernel lacks.
Result<> CheckSameHistory(const Pins& pins, const Maps& maps, Fence store) {
  const Fence kernel = maps.fence->value;
  const Journal journal(*maps.pending);
  const auto& entries = journal.waiting();
  const Fence oldest = entries.empty() ? kernel : entries.front().fence - 1;
  const Fence newest = entries.empty() ? kernel : std::max(kernel, entries.back().fence);
  if (store >= oldest && store <= newest + 1) return {};
  return Unrelated(pins,
                   fmt::format("are at fence {}, but the state store is at {}", kernel, store));
}

Result<std::vector<std::string>> ResolveAll(std::vector<std::string> paths) {
  for (std::string& path : paths) {
    CF_ASSIGN(path, ResolvePath(path));
  }
  return paths;
}

// Connecting is twice as free as asking, so that an agent meets the typed refusal first.
void SetRates(cf_config& config, const KernelLimits& limits) {
  config.records = RecordRate(limits);
  config.connects = {RequestRate(limits).interval / 2, RequestRate(limits).burst};
}

Result<Programs> LoadPrograms(Pins& pins, const std::optional<cf_config>& pinned,
                              const MapSizes& sizes) {
  if (!pinned) return Programs::Load(sizes);
  if (std::optional<Programs> running = pins.Adopt()) return std::move(*running);
  return Programs::LoadOnto(pins.dir(), pinned->layout_version, sizes);
}

Result<> StartEnforcing(Programs& programs, Pins& pins, const Maps& maps) {
  if (!programs.adopted()) CF_TRY(programs.Attach());
  CF_TRY(ProveEnforcement(programs).map_error(WithFix));
  if (!programs.adopted()) CF_TRY(pins.PinMaps(programs));
  AtomicStore(maps.config->layout_version, CF_LAYOUT_VERSION);
  Checkpoint("attached");
  if (programs.adopted()) return {};
  CF_ASSIGN(const std::vector<uint32_t> held, pins.PinPrograms(programs));
  if (!held.empty()) {
    spdlog::warn(
        "hooks of an earlier start may still deny calls, since something holds them open. `bpftool "
        "link` shows what does, for these programs: {}",
        fmt::join(held, ", "));
  }
  AtomicStore(maps.config->recorder, programs.cookie());
  maps.host->fingerprint = programs.Fingerprint();
  return {};
}

// A map can't be resized. The daemon's own limits still apply, whichever is met first.
void WarnOfSmallMaps(const Programs& programs, const MapSizes& wanted) {
  for (const auto& [name, size] : wanted) {
    const uint32_t actual = MaxEntries(programs.MapFd(name.c_str())).value_or(size);
    if (actual < size) {
      spdlog::warn("{} keeps its size of {}, not {}, until `capfenced --unload`", name, actual,
                   size);
    }
  }
}

// For when no maps are pinned, as after a reboot. Returns what StartAfresh does.
Result<std::vector<Fact>> StartWithNewMaps(Store& store, Maps& maps, const Pins& pins,
                                           const Limits& limits) {
  CF_TRY(CheckNotPinnedElsewhere(store));
  CF_TRY(store.SetPinFolder(pins.dir()));
  CF_ASSIGN(std::vector<Fact> raised, store.StartAfresh());
  maps.Format(store.id(), store.fence(), limits);
  return raised;
}

// All that the hooks must find in the maps before they run.
Result<> Configure(const Programs& programs, const Pins& pins, const Maps& maps,
                   const KernelLimits& limits, const std::vector<std::string>& private_folders) {
  CF_TRY(maps.DescribeHost(programs));
  CF_ASSIGN(const cf_identify pin_folder, programs.Describe(pins.dir()));
  maps.host->pin_mount = pin_folder.mount;
  SetRates(*maps.config, limits);
  AtomicStore(maps.config->unloading, 0);
  CF_TRY(GuardFolders(programs, *maps.config, private_folders, "", Earlier::kKept));
  if (const Result<> found = FindSequences(programs, *maps.config, pins.dir()); !found) {
    spdlog::warn("uses of files may be slower, since {}", found.error().detail);
  }
  return {};
}

}  // namespace

Result<ControlPlane> StartControlPlane(const StartOptions& options, EventSink& sink) {
  Pins pins(options.pin_dir);
  CF_ASSIGN(const std::optional<cf_config> pinned, pins.ReadConfig());
  const std::string store_path = options.state_dir + "/state.db";
  if (pinned && access(store_path.c_str(), F_OK) != 0) {
    return Unrelated(pins, fmt::format("belong to a state store, but {} is missing", store_path));
  }
  CF_ASSIGN(SecretsKey secrets_key, options.secrets_key.empty()
                                        ? SecretsKey::OpenOrMake(options.state_dir + "/secrets.key")
                                        : SecretsKey::Open(options.secrets_key));
  CF_ASSIGN(const std::string run_dir, ResolvePath(options.run_dir));
  // Before the store is migrated, so that if they don't load, the earlier release can be put back.
  const MapSizes sizes = SizesFor(options.limits, options.kernel_limits);
  CF_ASSIGN(Programs programs, LoadPrograms(pins, pinned, sizes).map_error(WithFix));
  CF_ASSIGN(Store store, Store::Open(store_path, options.spare_mark));
  if (pinned && pinned->store_id != store.id()) {
    return Unrelated(pins, "belong to another state store than the one in " + options.state_dir);
  }
  WarnOfSmallMaps(programs, sizes);
  CF_ASSIGN(Maps maps, Maps::Open(programs));

  std::map<std::string, uint32_t> orphaned_scratch;
  std::vector<Fact> raised;
  if (!pinned) {
    CF_ASSIGN(orphaned_scratch, store.ListScratchFolders());
    CF_ASSIGN(raised, StartWithNewMaps(store, maps, pins, options.limits));
  }
  CF_TRY(RenumberIfOvertaken(store, *maps.pending));
  CF_TRY(CheckSameHistory(pins, maps, store.fence()));
  CF_ASSIGN(Snapshot snapshot, store.Load());
  if (!pinned && snapshot.next_sandbox_id > 1) {
    spdlog::info(
        "no maps are pinned, as after a reboot: any sandboxes have ended, and the fence skips to "
        "{}",
        snapshot.fence);
  }
  CF_ASSIGN(Keyring keys, store.LoadKeys());
  CF_ASSIGN(std::vector<std::string> private_folders, ResolveAll(options.private_folders));
  CF_TRY(Configure(programs, pins, maps, options.kernel_limits, private_folders));
  CF_TRY(StartEnforcing(programs, pins, maps));

  CF_ASSIGN(const std::string state_dir, ResolvePath(options.state_dir));
  ScratchFolders scratch(options.scratch_dir, state_dir + "-scratch");
  for (const auto& [folder, owner] : orphaned_scratch) scratch.Remove(folder, owner);
  CF_ASSIGN(GracePeriod grace, GracePeriod::Create());
  CF_ASSIGN(DenialRing ring, DenialRing::Open(programs));
  CF_ASSIGN(ProcessWatcher processes, ProcessWatcher::Create());
  CF_ASSIGN(Cgroups cgroups, Cgroups::Open(store.id()));
  ControlPlane plane;
  plane.resources.reset(new HostResources{
      std::move(scratch), Networks(options.run_dir + "/networks"), std::move(cgroups),
      std::move(processes), Authorities(run_dir + "/authorities", run_dir + "/trust")});
  plane.state = std::make_unique<State>(std::move(store),
                                        Graph(options.limits, std::move(snapshot)), std::move(keys),
                                        std::move(secrets_key), std::move(maps), std::move(grace));
  plane.state->paths = {.private_folders = std::move(private_folders),
                        .broker_folder = run_dir + "/brokers",
                        .trust_folder = run_dir + "/trust"};
  plane.kernel = std::make_unique<BpfKernel>(std::move(pins), std::move(programs), *plane.state,
                                             plane.resources->cgroups);
  plane.controller = std::make_unique<Controller>(*plane.state, *plane.kernel, *plane.resources,
                                                  std::move(ring), sink);
  CF_TRY(plane.controller->Recover(raised));
  plane.kernel->SweepAll();
  return plane;
}

}  // namespace capfence
