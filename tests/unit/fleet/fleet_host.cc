#include "tests/unit/fleet/fleet_host.h"

#include <boost/json/serialize.hpp>
#include <fstream>

#include "api/views.h"

namespace capfence::fleet {

FleetHost::FleetHost(const std::string& name, Dialer dial)
    : options{.urls = {"http://e0:2379", "http://e1:2379", "http://e2:2379"},
              .host_name = name,
              .lease = std::chrono::milliseconds(kLease / 1'000'000),
              .records_per_snapshot = kRecordsPerSnapshot},
      name_(name),
      dial_(std::move(dial)) {
  options.key_file = dir_ / "key";
  std::ofstream(options.key_file) << std::string(32, 'k');
  std::filesystem::permissions(options.key_file, std::filesystem::perms::owner_all);
}

Result<> FleetHost::TryStart() {
  const auto describe = [this](const Capability& capability) {
    const protocol::CapabilityAtFence view{Viewer(controller().state).View(capability)};
    return boost::json::serialize(protocol::ToJson(view)) + std::string(answer_padding, ' ');
  };
  CF_ASSIGN(fleet_, Fleet::Open(dial_, options, state_dir(), controller().fleet, describe,
                                [this] { woken_ = true; }));
  backend_.reset(new Backend{controller(), native_->log(), native_->metrics(), RateLimiter({}),
                             &listeners_, fleet_.get()});
  woken_ = true;
  return {};
}

void FleetHost::Stop() {
  fleet_.reset();
  native_->Restart();
}

void FleetHost::Reboot() {
  fleet_.reset();
  native_ = std::make_unique<NativeHost>();
  Start();
}

bool FleetHost::Step() {
  const bool was_woken = std::exchange(woken_, false);
  if (!fleet_ || (!was_woken && BootNow() < next_tick_)) return false;
  if (!was_woken) next_tick_ = BootNow() + fleet_->StepInterval().count();
  fleet_->Step();
  return was_woken || woken_;
}

uint64_t FleetHost::Metric(std::string_view name) const {
  for (const Sample& sample : fleet_->Samples()) {
    if (sample.name == name) return sample.value;
  }
  throw std::logic_error("there is no such metric");
}

std::string_view FleetHost::State(CapabilityId id) const {
  const Capability& capability = *Must(graph().FindCapability(id));
  const Sandbox& holder = graph().HolderOf(capability);
  return StateName(StateOf(capability, holder, EffectivePolicyOf(graph(), holder), BootNow()));
}

std::string FleetHost::TokenOf(CapabilityId id) const {
  const Capability& capability = *Must(graph().FindCapability(id));
  return controller().state.keys.Sign(ClaimsOf(capability, graph().HolderOf(capability).epoch));
}

Texts FleetHost::Reports() const {
  Texts reports;
  for (boost::json::object& record : native_->Records("fleet")) {
    std::string& report = reports.emplace_back(record["change"].as_string());
    if (record.contains("host")) report += " " + std::string(record["host"].as_string());
  }
  return reports;
}

void FleetHost::Serve(const HttpRequest& request, const SendReply& send) {
  const HttpReply reply = Dispatch(*backend_, request);
  reply.later ? reply.later(send) : send(reply);
}

Result<Change> FleetHost::TryRebind(const std::string& sandbox) {
  return controller().policy.Rebind(NativeHost::Operator(), {{sandbox}}, std::nullopt, false);
}

Result<CapabilityId> FleetHost::TryDelegate(CapabilityId id, std::string_view sandbox) {
  CF_ASSIGN(const Change change,
            controller().capabilities.Delegate(NativeHost::Operator(), TokenOf(id), sandbox, {}));
  return change.minted.front().id;
}

CapabilityId FleetHost::Mint(Class cls, const Texts& scopes,
                             std::optional<std::chrono::nanoseconds> ttl) {
  const Change change = Must(
      controller().capabilities.Mint(NativeHost::Operator(), "task", cls, scopes, {.ttl = ttl}));
  return change.minted.front().id;
}

void FleetHost::Revoke(CapabilityId id) {
  Must(controller().restrictions.Commit(NativeHost::Operator(), {Restriction::Kind::kRevoke, id}));
}

void FleetHost::Destroy(const std::string& sandbox) {
  Must(controller().restrictions.Commit(NativeHost::Operator(),
                                        {Restriction::Kind::kDestroy, 0, {{sandbox}}}));
}

void FleetHost::ApplyAlone(std::string policy, EpochNumber number) {
  Must(controller().policy.Publish(NativeHost::Operator(), {"test.toml", std::move(policy)},
                                   {.number = number, .apply = true}, false));
}

}  // namespace capfence::fleet
