// The part of Controller that starts it. Whatever fails, the hooks of an earlier daemon stay.
#include <spdlog/spdlog.h>

#include "controller/controller.h"
#include "kernel/doctor.h"
#include "kernel/probe.h"

namespace capfence {

struct Controller::Parts {
  Store store;
  Graph graph;
  Keyring keys;
  Pins pins;
  Programs programs;
  Mirror mirror;
  DenialFeed feed;
  Lifetimes lifetimes;
  EventSink* sink;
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

Result<> CheckSameHistory(const Pins& pins, Fence kernel, Fence store) {
  if (store == kernel || store == kernel + 1) return {};
  return Unrelated(pins,
                   fmt::format("are at fence {}, but the state store is at {}", kernel, store));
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
      mirror_(std::move(parts.mirror)),
      feed_(std::move(parts.feed)),
      lifetimes_(std::move(parts.lifetimes)),
      sink_(parts.sink) {}

Result<std::unique_ptr<Controller>> Controller::Start(const ControllerOptions& options,
                                                      EventSink& sink) {
  Pins pins(options.pin_dir);
  CF_ASSIGN(const std::optional<cf_config> pinned, pins.ReadConfig());
  CF_ASSIGN(Store store, Store::Open(options.state_dir + "/state.db"));
  if (pinned && pinned->store_id != store.id()) {
    return Unrelated(pins, "belong to another state store than the one in " + options.state_dir);
  }
  const MapSizes sizes = SizesFor(options.limits, options.kernel_limits);
  CF_ASSIGN(Programs programs,
            (pinned ? Programs::LoadOnto(pins.dir()) : Programs::Load(sizes)).map_error(WithFix));
  WarnOfSmallMaps(programs, sizes);
  CF_ASSIGN(Maps maps, Maps::Open(programs));

  if (!pinned) CF_TRY(store.StartAfresh());
  CF_ASSIGN(Snapshot snapshot, store.Load());
  CF_ASSIGN(Keyring keys, store.LoadKeys());
  if (!pinned) maps.Format(store.id(), snapshot.fence);
  CF_TRY(CheckSameHistory(pins, maps.fence->value, snapshot.fence));

  CF_TRY(programs.Attach());
  CF_TRY(ProveEnforcement(programs, maps).map_error(WithFix));
  if (!pinned) CF_TRY(pins.PinMaps(programs));
  CF_TRY(pins.PinPrograms(programs));

  CF_ASSIGN(GracePeriod grace, GracePeriod::Create());
  CF_ASSIGN(DenialRing ring, DenialRing::Open(programs));
  CF_ASSIGN(Lifetimes lifetimes, Lifetimes::Create());
  std::unique_ptr<Controller> controller(new Controller(
      {std::move(store), Graph(options.limits, std::move(snapshot)), std::move(keys),
       std::move(pins), std::move(programs), Mirror(std::move(maps), std::move(grace)),
       DenialFeed(std::move(ring), sink), std::move(lifetimes), &sink}));
  CF_TRY(controller->Resume());
  return controller;
}

Result<> Controller::Resume() {
  CF_TRY(mirror_.Recover(graph_));
  for (const auto& [id, sandbox] : graph_.sandboxes()) {
    if (sandbox.destroyed()) {
      doomed_.insert(id);
    } else if (sandbox.ends_with) {
      CF_TRY(lifetimes_.Watch(id, *sandbox.ends_with));
    }
  }
  SweepHandovers(programs_, graph_.sandboxes());
  CatchUpOnDenials();
  Report("start", {{"daemon_version", CAPFENCE_VERSION},
                   {"epoch", graph_.epochs().Latest().number},
                   {"live_sandboxes", graph_.live_sandbox_count()}});
  Tidy();
  return {};
}

Result<> Controller::ProtectAdminSocket(const std::string& path) {
  CF_ASSIGN(mirror_.config().admin_socket, programs_.Identify(path));
  return {};
}

}  // namespace capfence
