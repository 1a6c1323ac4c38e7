#include "daemon/fleet_runner.h"

#include <boost/asio/post.hpp>
#include <boost/json/serialize.hpp>

#include "api/views.h"
#include "fleet/fleet.h"

namespace capfence {

FleetRunner::FleetRunner(boost::asio::io_context& io, Backend& backend)
    : io_(io), backend_(backend), timer_(io) {}

FleetRunner::~FleetRunner() {
  backend_.fleet = nullptr;
  backend_.metrics.Include(nullptr);
}

Result<> FleetRunner::Join(const DaemonOptions& options) {
  constexpr std::chrono::seconds kLongestStart(3);
  Controller& controller = backend_.controller;
  const auto describe = [&controller](const Capability& capability) {
    return boost::json::serialize(protocol::ToJson(protocol::CapabilityAtFence{
        Viewer(controller.state).View(capability), capability.created_at}));
  };
  CF_ASSIGN(fleet::Dialer dial, fleet::MakeDialer(io_, options.fleet.tls));
  CF_ASSIGN(fleet_, fleet::Fleet::Open(std::move(dial), options.fleet, options.state_dir,
                                       controller.fleet, describe, [this] { Wake(); }));
  backend_.fleet = fleet_.get();
  backend_.metrics.Include([this] { return fleet_->Samples(); });
  Tick();
  const auto deadline = std::chrono::steady_clock::now() + kLongestStart;
  while (!fleet_->has_started() && io_.run_one_until(deadline) != 0) {
  }
  return {};
}

void FleetRunner::Wake() {
  if (std::exchange(woken_, true)) return;
  boost::asio::post(io_, [this] {
    woken_ = false;
    fleet_->Step();
  });
}

void FleetRunner::Tick() {
  fleet_->Step();
  timer_.expires_after(fleet_->StepInterval());
  timer_.async_wait([this](const boost::system::error_code& cancelled) {
    if (!cancelled) Tick();
  });
}

}  // namespace capfence
