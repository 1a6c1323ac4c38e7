#include "daemon/fleet_runner.h"

#include <boost/asio/post.hpp>
#include <boost/json/serialize.hpp>

#include "api/views.h"
#include "fleet/metrics.h"

namespace capfence {

Membership::Membership(boost::asio::io_context& io, Backend& backend)
    : io_(io), backend_(backend), timer_(io) {}

Membership::~Membership() {
  backend_.fleet = nullptr;
  backend_.metrics.Include(nullptr);
}

Result<> Membership::Join(const DaemonOptions& options) {
  constexpr std::chrono::seconds kLongestStart(3);
  Controller& controller = backend_.controller;
  const auto describe = [&controller](const Capability& capability) {
    boost::json::object view = Viewer(controller).View(capability);
    view["fence"] = capability.created_at;
    return boost::json::serialize(view);
  };
  CF_ASSIGN(fleet_, fleet::Fleet::Open(io_, options.fleet, options.state_dir, controller, describe,
                                       [this] { Wake(); }));
  backend_.fleet = fleet_.get();
  backend_.metrics.Include(
      [this](prometheus::Registry& registry) { AddMetrics(fleet_->Survey(), registry); });
  Tick();
  const auto deadline = std::chrono::steady_clock::now() + kLongestStart;
  while (!fleet_->has_started() && io_.run_one_until(deadline) != 0) {
  }
  return {};
}

void Membership::Wake() {
  if (std::exchange(woken_, true)) return;
  boost::asio::post(io_, [this] {
    woken_ = false;
    fleet_->Step();
  });
}

void Membership::Tick() {
  fleet_->Step();
  timer_.expires_after(fleet_->Pause());
  timer_.async_wait([this](const boost::system::error_code& cancelled) {
    if (!cancelled) Tick();
  });
}

}  // namespace capfence
