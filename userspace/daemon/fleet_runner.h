// Runs the fleet on the daemon's loop, and shows it to the API and the metrics.
#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <memory>

#include "api/router.h"
#include "daemon/options.h"

namespace capfence {

class FleetRunner {
 public:
  FleetRunner(boost::asio::io_context& io, Backend& backend);
  FleetRunner(const FleetRunner&) = delete;
  FleetRunner& operator=(const FleetRunner&) = delete;
  ~FleetRunner();

  // Runs the loop for a moment, so that the first request finds a healthy host with its lease.
  Result<> Join(const DaemonOptions& options);

 private:
  void Wake();
  void Tick();

  boost::asio::io_context& io_;
  Backend& backend_;
  boost::asio::steady_timer timer_;
  std::unique_ptr<fleet::Fleet> fleet_;
  bool woken_ = false;
};

}  // namespace capfence
