// The part of Controller that starts it. Whatever fails, the old hooks or the new go on enforcing.
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include "base/paths.h"
#include "controller/controller.h"
#include "kernel/doctor.h"
#include "kernel/guard.h"
#include "kernel/probe.h"
#include "kernel/sequences.h"

namespace capfence {

struct Controller::Parts {
  Store store;
  Graph graph;
  Keyring keys;
  Pins pins;
  Programs programs;
  Maps maps;
  GracePeriod grace;
  DenialRing ring;
  Lifetimes lifetimes;
  Cgroups cgroups;
  std::unique_ptr<HostLogGuard> host_log;
  EventSink* sink;
  ScratchFolders scratch;
  Networks networks;
  std::vector<std::string> private_folders;
};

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
  const Fence oldest = entries.empty() ? kernel : entries.front().change.fence - 1;
  const Fence newest = entries.empty() ? kernel : std::max(kernel, entries.back().change.fence);
  if (store >= oldest && store <= newest + 1) return {};
  return Unrelated(pins,
                   fmt::format("are at fence {}, but the state store is at {}", kernel, store));
}

// The daemon died while restrictions were overtaking a commit. That gets the first number that they
// have left.
Result<> RenumberIfOvertaken(Store& store, const Maps& maps) {
  const Journal journal(*maps.pending);
  Fence fence =
      store.planned_fence() == Store::kUnnumbered ? store.fence() + 1 : store.planned_fence();
  for (const Journal::Entry& entry : journal.waiting())
    fence += entry.change.fence == fence ? 1 : 0;
  return fence != store.planned_fence() ? store.Renumber(fence) : Result<>();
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
  Publish(maps.config->layout_version, CF_LAYOUT_VERSION);
  Checkpoint("attached");
  if (programs.adopted()) return {};
  CF_ASSIGN(const std::vector<uint32_t> held, pins.PinPrograms(programs));
  if (!held.empty()) {
    spdlog::warn(
        "hooks of an earlier start may still deny calls, since something holds them open. `bpftool "
        "link` shows what does, for these programs: {}",
        fmt::join(held, ", "));
  }
  Publish(maps.config->recorder, programs.cookie());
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

}  // namespace

Controller::Controller(Parts parts)
    : store_(std::move(parts.store)),
      graph_(std::move(parts.graph)),
      keys_(std::move(parts.keys)),
      pins_(std::move(parts.pins)),
      programs_(std::move(parts.programs)),
      mirror_(std::move(parts.maps), std::move(parts.grace), graph_.mutex()),
      journal_(*mirror_.maps().pending),
      reporter_(graph_, mirror_.config(), *parts.sink),
      feed_(std::move(parts.ring), graph_, mirror_, *parts.sink, reporter_),
      lifetimes_(std::move(parts.lifetimes)),
      cgroups_(std::move(parts.cgroups)),
      sweeper_(graph_, programs_, mirror_.maps(), cgroups_),
      launches_(programs_, *mirror_.maps().host),
      host_log_(std::move(parts.host_log)),
      scratch_(std::move(parts.scratch)),
      networks_(std::move(parts.networks)),
      private_folders_(std::move(parts.private_folders)) {}

Result<std::unique_ptr<Controller>> Controller::Start(const ControllerOptions& options,
                                                      EventSink& sink) {
  Pins pins(options.pin_dir);
  CF_ASSIGN(const std::optional<cf_config> pinned, pins.ReadConfig());
  const std::string store_path = options.state_dir + "/state.db";
  if (pinned && access(store_path.c_str(), F_OK) != 0) {
    return Unrelated(pins, fmt::format("belong to a state store, but {} is missing", store_path));
  }
  // Before the store is migrated, so that if they don't load, the earlier release can be put back.
  const MapSizes sizes = SizesFor(options.limits, options.kernel_limits);
  CF_ASSIGN(Programs programs, LoadPrograms(pins, pinned, sizes).map_error(WithFix));
  CF_ASSIGN(Store store, Store::Open(store_path, options.spare_mark));
  if (pinned && pinned->store_id != store.id()) {
    return Unrelated(pins, "belong to another state store than the one in " + options.state_dir);
  }
  WarnOfSmallMaps(programs, sizes);
  CF_ASSIGN(Maps maps, Maps::Open(programs));

  std::vector<std::string> orphaned_scratch;
  std::vector<Fact> raised;
  if (!pinned) {
    CF_TRY(CheckNotPinnedElsewhere(store));
    CF_TRY(store.SetPinFolder(pins.dir()));
    CF_ASSIGN(orphaned_scratch, store.ListScratchFolders());
    CF_ASSIGN(raised, store.StartAfresh());
    maps.Format(store.id(), store.fence(), options.limits);
  }
  CF_TRY(RenumberIfOvertaken(store, maps));
  CF_TRY(CheckSameHistory(pins, maps, store.fence()));
  CF_ASSIGN(Snapshot snapshot, store.Load());
  if (!pinned && snapshot.next_sandbox_id > 1) {
    spdlog::info(
        "no maps are pinned, as after a reboot: any sandboxes have ended, and the fence skips to "
        "{}",
        snapshot.fence);
  }
  CF_ASSIGN(Keyring keys, store.LoadKeys());
  CF_TRY(maps.DescribeHost(programs));
  CF_ASSIGN(const cf_identify pin_folder, programs.Describe(pins.dir()));
  maps.host->pin_mount = pin_folder.mount;
  SetRates(*maps.config, options.kernel_limits);
  Publish(maps.config->unloading, 0);

  CF_ASSIGN(std::vector<std::string> private_folders, ResolveAll(options.private_folders));
  CF_TRY(GuardFolders(programs, *maps.config, private_folders, Earlier::kKept));
  if (const Result<> found = FindSequences(programs, *maps.config, pins.dir()); !found) {
    spdlog::warn("uses of files may be slower, since {}", found.error().detail);
  }
  CF_TRY(StartEnforcing(programs, pins, maps));

  ScratchFolders scratch(options.scratch_dir);
  for (const std::string& folder : orphaned_scratch) scratch.Remove(folder);
  CF_ASSIGN(GracePeriod grace, GracePeriod::Create());
  CF_ASSIGN(DenialRing ring, DenialRing::Open(programs));
  CF_ASSIGN(Lifetimes lifetimes, Lifetimes::Create());
  CF_ASSIGN(Cgroups cgroups, Cgroups::Open(store.id()));
  CF_ASSIGN(auto host_log, HostLogGuard::Open(programs, *maps.host));
  std::unique_ptr<Controller> controller(new Controller(
      {std::move(store), Graph(options.limits, std::move(snapshot)), std::move(keys),
       std::move(pins), std::move(programs), std::move(maps), std::move(grace), std::move(ring),
       std::move(lifetimes), std::move(cgroups), std::move(host_log), &sink, std::move(scratch),
       Networks(options.network_dir), std::move(private_folders)}));
  CF_TRY(controller->Resume(raised));
  return controller;
}

// Returns the commits that may lack their records. An entry that the store has already adds
// nothing.
Result<std::vector<Change>> Controller::ReplayJournal() {
  std::vector<Change> commits(1);
  CF_ASSIGN(commits.front(), store_.LastEvent());
  for (Journal::Entry& entry : journal_.Take()) {
    Change change = Replan(entry);
    StoreSoon([this, change] { return store_.RecordUrgent(change); });
    graph_.Apply(change);
    if (change.idempotency) receipt_keys_.Add(change.idempotency->key);
    const auto later = std::ranges::upper_bound(commits, change.fence, {}, &Change::fence);
    commits.insert(later, std::move(change));
  }
  return commits;
}

Result<> Controller::Resume(const std::vector<Fact>& raised) {
  graph_.SetLease(Observe(mirror_.config().lease));
  graph_.SetEpochLoader([this](EpochNumber number) { return store_.LoadEpoch(number); });
  CF_TRY(store_.ListIdempotencyKeys([&](const std::string& key) { receipt_keys_.Add(key); }));
  CF_ASSIGN(const std::vector<Change> last, ReplayJournal());
  CF_TRY(mirror_.Recover(graph_));
  for (const auto& [id, sandbox] : graph_.sandboxes()) {
    if (sandbox.destroyed()) {
      doomed_.insert(id);
    } else if (sandbox.ends_with) {
      CF_TRY(lifetimes_.Watch(id, *sandbox.ends_with));
    }
  }
  networks_.RemoveUnused(graph_);
  SweepHandovers(programs_, graph_.sandboxes());
  cgroups_.RemoveUnless([&](SandboxId id) { return graph_.sandboxes().contains(id); });
  reporter_.Resume(last);
  StoreSoon([this, end = mirror_.maps().pending->tail]() -> Result<> {
    journal_.Release(end);
    return {};
  });
  CatchUpOnDenials();
  feed_.ReleaseFolds();
  feed_.ReportCounts(true);
  if (!raised.empty()) {
    spdlog::warn(
        "the state store was older than its high-water mark, and has been brought up to it");
    reporter_.Report("store_restored", raised);
  }
  reporter_.Report("start", {{"daemon_version", CAPFENCE_VERSION},
                             {"epoch", graph_.epochs().Latest().number},
                             {"live_sandboxes", graph_.live_sandbox_count()}});
  sweeper_.SweepAll();
  Tidy();
  return {};
}

Result<> Controller::MarkSockets(const std::string& admin_path, const std::string& agent_path) {
  CF_ASSIGN(mirror_.config().admin_socket, programs_.Identify(admin_path));
  CF_ASSIGN(mirror_.config().agent_socket, programs_.Identify(agent_path));
  CF_ASSIGN(admin_socket_, ResolvePath(admin_path));
  CF_ASSIGN(agent_socket_, ResolvePath(agent_path));
  std::vector<std::string> present = private_folders_;
  std::erase_if(present, [](const std::string& path) { return IdOfFile(path) == FileId(); });
  return GuardFolders(programs_, mirror_.config(), present, Earlier::kDropped);
}

}  // namespace capfence
